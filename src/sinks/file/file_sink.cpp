#include "sinks/file/file_sink.h"

#include "sinks/file/segment_log.h"
#include "sinks/group_sync.h"
#include "sinks/records/record_lines.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::uint64_t kNoLimit = 1'000'000 * kGiB;

class FileSink final : public Sink {
 public:
  FileSink(fs::path directory, const Setting& section)
      : directory_{std::move(directory)}, lines_{section} {
    if (const Setting* const size = section.find("segment_size")) {
      segment_size_ = size->size(kKiB, kNoLimit);
    }
    if (const Setting* const size = section.find("retention_size")) {
      retention_.size = size->size(kKiB, kNoLimit);
    }
    if (const Setting* const age = section.find("retention_age")) {
      retention_.age = age->duration(1s);
    }
  }

  [[nodiscard]] std::string destination() const override {
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(fs::absolute(directory_) / "", error);
    std::string path = (error ? directory_ : resolved).string();
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
    return "file:" + path;
  }

  [[nodiscard]] SinkCapabilities capabilities() const override {
    SinkCapabilities can = lines_.maker().capabilities();
    can.stores_position = true;
    return can;
  }

  SinkStatus open(const SinkContext& context) override {
    lines_.maker().open(context);
    needs_marks_ = context.has_outbox || !lines_.are_native_events();
    std::set<TableName> names;
    for (const SinkTable& table : context.tables) names.insert(table.name());
    readers_.describe(lines_.are_native_events() ? std::optional{names} : std::nullopt);
    log_ = std::make_unique<SegmentLog>(directory_, context.pipeline, readers_);
    return log_->status();
  }

  SinkStatus check(const SinkContext& context) override {
    lines_.maker().open(context);
    return SegmentLog::check(directory_, context.pipeline);
  }

  [[nodiscard]] const DurableLog* log() const override { return &readers_; }

  void start(const SinkSession& session) override {
    session_ = session;
    lines_.maker().start(session);
    log_->start(session.epoch, needs_marks_);
  }

  void write(Delivery delivery) override {
    lines_.maker().expect(delivery.events);
    const Event* last_streamed = nullptr;
    const auto write_buffer = [&] {
      session_.rejects->sync();
      log_->append(buffer_.view(),
                   last_streamed == nullptr ? std::nullopt : last_streamed->position());
      buffer_.clear();
    };
    for (const Event& event : delivery.events) {
      if (log_->segment_size() + buffer_.size() >= segment_size_) {
        write_buffer();
        log_->rotate();
        next_trim_ = {};
      }
      if ((lines_.append(event) || needs_marks_) && !event.transaction->was_read()) {
        last_streamed = &event;
      }
      if (lines_.is_worth_writing()) write_buffer();
    }
    write_buffer();
    group_sync_.written(delivery);
  }

  std::optional<Instant> advance() override {
    if (const Instant now = Clock::now(); now >= next_trim_) {
      log_->trim(retention_);
      next_trim_ = now + std::min<Duration>(retention_.age.value_or(1min), 1min);
    }
    const std::optional<Instant> next_heartbeat = lines_.heartbeat();
    if (buffer_.size() > 0) {
      if (log_->segment_size() >= segment_size_) log_->rotate();
      log_->append(buffer_.view(), std::nullopt);
      buffer_.clear();
    }
    const auto next_sync = group_sync_.advance(*session_.receipts, [this] { log_->sync(); });
    return earlier(next_sync.value_or(next_trim_), next_heartbeat);
  }

  void close() noexcept override {
    log_.reset();
    buffer_.clear();
    group_sync_ = {};
  }

 private:
  fs::path directory_;
  RecordLines lines_;
  std::uint64_t segment_size_ = 128 * kMiB;
  Retention retention_;
  bool needs_marks_ = false;

  LogReader readers_{directory_};
  std::unique_ptr<SegmentLog> log_;
  SinkSession session_;
  Buffer& buffer_ = lines_.buffer();
  GroupSync group_sync_;
  Instant next_trim_;
};

}  // namespace

std::unique_ptr<Sink> make_file_sink(const Setting& url, const Setting& section) {
  std::string_view path = std::string_view{url.string()}.substr(url.string().find(':') + 1);
  if (path.starts_with("///")) path.remove_prefix(2);
  if (path.empty() || path.starts_with("//")) {
    url.reject("names no directory", "write file:relative/dir or file:/absolute/dir");
  }
  return std::make_unique<FileSink>(path, section);
}

}  // namespace tidemark
