#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/position.h"
#include "core/schema.h"
#include "os/process.h"

namespace tidemark {

inline void PrintTo(Lsn lsn, std::ostream* out) { *out << lsn.text(); }  // NOLINT(*-naming)

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// The message of the `Error` that `action` throws.
template <typename Error, typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

inline std::shared_ptr<const Type> type_of(TypeKind kind) {
  return std::make_shared<Type>(Type{kind, "type"});
}

// public.t (id integer primary key, v text)
inline std::shared_ptr<Table> sample_table(TableId id = 0) {
  auto table = std::make_shared<Table>();
  table->id = id;
  table->name = {"public", "t"};
  table->columns = {{"id", type_of(TypeKind::Integer)}, {"v", type_of(TypeKind::Text)}};
  table->key = {0};
  return table;
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() { std::filesystem::create_directory(path_); }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("tidemark-" + random_id());
};

// Every truncation of `bytes`, and every byte in turn replaced by each of a few awkward ones.
inline std::vector<std::string> mutations_of(const std::string& bytes) {
  std::vector<std::string> mutations;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    mutations.push_back(bytes.substr(0, at));
    for (const char c : {'\0', '\1', '\xFF', '\x7F', '"', '\\', '{', '-', '9', '\n'}) {
      mutations.push_back(bytes);
      mutations.back()[at] = c;
    }
  }
  return mutations;
}

// How many mutations of `bytes` make `use` throw `Error`. Any other failure fails the test.
template <typename Error, typename Use>
std::size_t rejected_mutations(const std::string& bytes, Use use) {
  std::size_t rejected = 0;
  for (std::string& mutation : mutations_of(bytes)) {
    rejected += error_of<Error>([&] { use(mutation); }) == "no error" ? 0 : 1;
  }
  return rejected;
}

}  // namespace tidemark
