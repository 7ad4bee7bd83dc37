#include "verify/repair.h"

#include <fcntl.h>

#include <algorithm>

#include "copy/key_list.h"
#include "os/log.h"
#include "os/process.h"

namespace tidemark {

Repair::~Repair() {
  std::error_code ignored;
  if (keys_) std::filesystem::remove(keys_->path(), ignored);
}

void Repair::add(const std::optional<std::string>& source_key) {
  if (!source_key) request_.kind = BackfillRequest::Kind::Reload;
  if (!source_key || needs_load()) return;
  std::string text = KeyList::line_for(*source_key);
  if (!keys_) {
    request_.keys_file = fmt::format("repair-{}.keys", random_id());
    keys_ = std::make_unique<File>(state_dir_ / request_.keys_file, O_WRONLY | O_CREAT | O_EXCL);
    text = fmt::format("{}\n{}", kKeyListHeader, text);
  }
  keys_->write_at(size_, text);
  size_ += text.size();
}

const BackfillRequest& Repair::request() {
  if (!needs_load()) {
    keys_->sync();
    sync_directory(state_dir_);
  } else {
    log::warning("some rows of {} in sink {} have no key to mend them by; loading the table again",
                 request_.table.text(), request_.sink);
  }
  return request_;
}

void Repair::hand_over() {
  if (!needs_load()) keys_.reset();
}

}  // namespace tidemark
