// The mode `stream`: each record is an entry of the stream that its topic names.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/numbers.h"
#include "sinks/records/record_maker.h"
#include "sinks/redis/writer.h"

namespace tidemark::redis {
namespace {

// In the progress hash, before the name of each stream that has been written.
constexpr std::string_view kStreamPrefix = "stream:";

class StreamWriter final : public Writer, private RecordOutput {
 public:
  explicit StreamWriter(const Setting& section) : records_{section} {
    RecordOptions& options = records_.options();
    options.partitioned = true;
    // Nothing compacts a stream.
    if (section.find("tombstones") == nullptr) options.tombstones = false;
    if (const auto* s = section.find("max_length"))
      max_length_ = std::to_string(s->count(1, kGiB * kGiB));
    name_ = fmt::format("streams {} {}", options.topic_prefix, options.topic.text());
  }

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] SinkCapabilities capabilities() const override { return records_.capabilities(); }

  void open(const SinkContext& context, const std::string& /*progress_key*/,
            SinkStatus& status) override {
    checked_.clear();
    records_.open(context);
    const RecordContext names{.options = records_.options(), .database = context.database};
    streams_.clear();
    for (const SinkTable& table : context.tables) {
      status.tables[table.shape->id].variant = name_;
      streams_.push_back(names.topic(names.options.topic, table.name()));
    }
  }

  void add_rights(Login& login) const override { login.commands += " +xadd +type +info"; }

  void inspect(Connection& redis) const override {
    for (const std::string& stream : streams_) {
      Commands entry;
      entry.add({"XADD", stream, "*", "value", ""});
      redis.rehearse(entry);
      require_stream(redis, stream);
    }
    Eviction::read(redis).require_safe_for_streams(redis.address().login);
  }

  // The policy may have been another while we were away.
  void claim(Transactions& redis, SinkStatus& status) override {
    const Transactions::Fields& fields = redis.fields();
    const auto evicted = redis.eviction().evicted;
    const auto before = fields.find("evicted");
    if (evicted.value_or(0) == 0 || before == fields.end() ||
        evicted == parse_integer<std::uint64_t>(before->second))
      return;
    std::vector<std::string> gone;
    for (const auto& [field, state] : fields) {
      if (field.starts_with(kStreamPrefix) && state == "1" &&
          redis.idle_connection().call({"TYPE", field.substr(kStreamPrefix.size())}).text() ==
              "none")
        gone.push_back(field);
    }
    if (gone.empty()) return;
    for (const std::string& field : gone) redis.set(field, "0");
    redis.declare_loss();
    redis.store_now();
    status.incarnation = fields.at("id");
  }

  void start(const SinkSession& session, Transactions& redis) override {
    redis_ = &redis;
    records_.start(session);
  }
  void expect(std::span<const Event> events) override { records_.expect(events); }
  void write(const Event& event) override { records_.encode(event, *this); }
  std::optional<Instant> heartbeat() override { return records_.heartbeat(*this); }

 private:
  void add(const Record& record) override {
    if (!checked_.contains(record.topic)) {
      require_stream(redis_->idle_connection(), record.topic);
      checked_.emplace(record.topic);
      redis_->set(fmt::format("{}{}", kStreamPrefix, record.topic), "1");
    }
    const auto& key = record.key.bytes;
    const auto& value = record.value.bytes;
    const auto headers = static_cast<std::size_t>(std::ranges::count_if(
        record.headers, [](const RecordHeader& header) { return header.value.has_value(); }));
    Commands& out = redis_->commands();
    out.begin(5 + (max_length_.empty() ? 0 : 3) + (key ? 2 : 0) + (2 * headers));
    out.word("XADD");
    out.word(record.topic);
    if (!max_length_.empty()) {
      for (const std::string_view word : Words{"MAXLEN", "~", max_length_}) out.word(word);
    }
    out.word("*");
    if (key) {
      out.word("key");
      out.word(*key);
    }
    out.word(value ? "value" : "tombstone");
    out.word(value.value_or("1"));
    for (const auto& [name, text] : record.headers) {
      if (!text) continue;
      out.word(fmt::format("header:{}", name));
      out.word(*text);
    }
  }

  // Inside a block this error would come too late to hold the position back.
  static void require_stream(Connection& redis, std::string_view name) {
    const std::string_view type = redis.call({"TYPE", name}).text();
    if (type != "stream" && type != "none") {
      throw RowRefused{fmt::format("key {} is a {}, and no stream", name, type),
                       "remove it, or change the sink's topic"};
    }
  }

  RecordMaker records_;
  std::string name_;
  // The streams of the sink's tables, for inspect().
  std::vector<std::string> streams_;
  // Empty for no limit.
  std::string max_length_;
  Transactions* redis_ = nullptr;
  std::set<std::string, std::less<>> checked_;
};

}  // namespace

std::unique_ptr<Writer> make_stream_writer(const Setting& section) {
  return std::make_unique<StreamWriter>(section);
}

}  // namespace tidemark::redis
