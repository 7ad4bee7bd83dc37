#include "journal/entry_codec.h"

#include <fmt/core.h>

namespace tidemark {
namespace {

using journal::ByteReader;
using journal::ByteWriter;
using journal::throw_malformed;

constexpr std::uint64_t kAloneFormat = 1;
constexpr std::size_t kMostTablesSeen = 16'384;
constexpr std::size_t kSmallestEvent = 9;
constexpr std::size_t kMessageParts = 2;

// A value starts with its kind, or for text with this plus its length.
constexpr std::uint64_t kTextTag = 4;
static_assert(static_cast<std::uint64_t>(Value::Kind::Absent) < kTextTag);

void put_transaction(ByteWriter& out, const Transaction& transaction) {
  out.lsn(transaction.commit_lsn);
  out.flag(transaction.xid.has_value());
  if (transaction.xid) out.number(*transaction.xid);
  out.flag(transaction.time.has_value());
  if (transaction.time) out.time(*transaction.time);
  out.text(transaction.origin);
  out.choice(transaction.source);
  out.lsn(transaction.first_lsn);
  out.lsn(transaction.previous_commit_end);
  out.lsn(transaction.origin_lsn);
  out.text(transaction.session);
  if (!transaction.session.empty()) out.number(transaction.number_in_session);
  out.text(transaction.gtid);
  if (transaction.gtid.empty()) return;
  out.text(transaction.log_file);
  out.number(transaction.server);
  out.number(transaction.thread);
}

Transaction read_transaction(ByteReader& in) {
  Transaction transaction;
  transaction.commit_lsn = in.lsn();
  if (in.flag()) transaction.xid = in.uint32();
  if (in.flag()) transaction.time = in.time();
  transaction.origin = in.text();
  transaction.source = in.choice(EventSource::Refresh);
  transaction.first_lsn = in.lsn();
  transaction.previous_commit_end = in.lsn();
  transaction.origin_lsn = in.lsn();
  transaction.session = in.text();
  if (!transaction.session.empty()) transaction.number_in_session = in.number();
  transaction.gtid = in.text();
  if (transaction.gtid.empty()) return transaction;
  transaction.log_file = in.text();
  transaction.server = in.uint32();
  transaction.thread = in.uint32();
  return transaction;
}

void put_row(ByteWriter& out, Row row) {
  out.number(row.size());
  for (const Value& value : row) {
    if (value.has_text()) {
      out.number(kTextTag + value.text().size());
      out.raw(value.text());
    } else {
      out.choice(value.kind());
    }
  }
}

// The row points into `values` and the input.
Row read_row(ByteReader& in, std::size_t width, std::vector<Value>& values) {
  const std::uint64_t size = in.number();
  if (size == 0) return {};
  if (size != width) throw_malformed("a row does not fit its table");
  values.resize(width);
  for (Value& value : values) {
    const std::uint64_t tag = in.at_most(kTextTag + std::numeric_limits<std::uint32_t>::max());
    if (tag >= kTextTag) {
      value = Value{in.raw(tag - kTextTag)};
    } else {
      const auto kind = static_cast<Value::Kind>(tag);
      if (kind == Value::Kind::Text) throw_malformed("a text has no length");
      value = Value{kind};
    }
  }
  return values;
}

bool may_be_looked_up(const Event& event) {
  return event.op == Op::Update && event.table->dialect == Dialect::MongoDb;
}

bool is_about_table(Op op) { return op != Op::Message && op != Op::Begin && op != Op::Commit; }

}  // namespace

std::size_t BatchEncoder::number_of(const Table& table) {
  const auto seen = seen_.find(&table);
  if (seen != seen_.end() && !seen->second.table.expired()) return seen->second.number;
  const auto [shape, is_new] = numbers_.emplace(journal::encode_shape(table), numbers_.size());
  if (is_new) brought_.push_back(&shape->first);
  if (seen_.size() >= kMostTablesSeen) seen_.clear();
  seen_[&table] = {table.weak_from_this(), shape->second};
  return shape->second;
}

void BatchEncoder::encode(const Batch& batch, std::string& out) {
  const Table* table = nullptr;
  std::size_t number = 0;
  const auto turn_to = [&](const Table* next) {
    if (next == nullptr || next == table) return;
    table = next;
    number = number_of(*next);
  };
  brought_.clear();
  for (const Event& event : batch.events()) turn_to(event.table);

  ByteWriter writer{out};
  writer.number(brought_.size());
  for (const std::string* shape : brought_) writer.text(*shape);

  writer.number(batch.events().size());
  const Transaction* transaction = nullptr;
  for (const Event& event : batch.events()) {
    writer.flag(event.transaction != transaction);
    if (event.transaction != transaction) put_transaction(writer, *event.transaction);
    transaction = event.transaction;
    writer.choice(event.op);
    writer.choice(event.load_end);
    writer.choice(event.defect);
    turn_to(event.table);
    writer.number(event.table == nullptr ? 0 : number + 1);
    writer.number(event.seq);
    put_row(writer, event.old_row);
    put_row(writer, event.new_row);
    writer.lsn(event.wal_record);
    if (!may_be_looked_up(event)) continue;
    writer.choice(event.lookup);
    writer.text(event.update_description);
  }
}

void BatchEncoder::take_back() {
  if (brought_.empty()) return;
  for (const std::string* shape : brought_) numbers_.erase(numbers_.find(*shape));
  brought_.clear();
  seen_.clear();
}

void BatchDecoder::read_shapes(ByteReader& in) {
  for (std::size_t left = in.count(); left > 0; --left) {
    shapes_.push_back(shape_decoder_.decode(in.text()));
  }
}

void BatchDecoder::skip(std::string_view bytes) {
  ByteReader in{bytes};
  read_shapes(in);
}

std::unique_ptr<Batch> BatchDecoder::decode(std::string_view bytes) {
  ByteReader in{bytes};
  read_shapes(in);
  auto batch = std::make_unique<Batch>();
  const std::size_t events = in.count(kSmallestEvent);
  batch->reserve(events);
  for (std::size_t i = 0; i < events; ++i) {
    if (in.flag()) {
      batch->enter(read_transaction(in));
    } else if (i == 0) {
      throw_malformed("an event has no transaction");
    }
    Event event;
    event.op = in.choice(Op::Loaded);
    event.load_end = in.choice(LoadEnd::OfLoad);
    event.defect = in.choice(Defect::Unevaluated);
    const std::size_t shape = in.at_most(shapes_.size());
    if ((shape != 0) != is_about_table(event.op)) throw_malformed("an event has the wrong table");
    std::size_t width = event.op == Op::Message ? kMessageParts : 0;
    if (shape != 0) {
      event.table = shapes_[shape - 1].get();
      width = event.table->columns.size();
    }
    event.seq = in.number();
    event.old_row = read_row(in, width, old_row_);
    event.new_row = read_row(in, width, new_row_);
    if (event.op == Op::Message && event.new_row.empty()) throw_malformed("a message is empty");
    event.wal_record = in.lsn();
    if (may_be_looked_up(event)) {
      event.lookup = in.choice(Lookup::Gone);
      event.update_description = in.text();
    }

    if (event.op == Op::Commit) {
      batch->add_commit(event.commit_end());
    } else {
      batch->add(event);
    }
    batch->set_load_end(event.load_end);
  }
  in.require_end();
  return batch;
}

std::string encode_alone(const Batch& batch) {
  std::string bytes;
  ByteWriter{bytes}.number(kAloneFormat);
  BatchEncoder{}.encode(batch, bytes);
  return bytes;
}

std::unique_ptr<Batch> decode_alone(std::string_view bytes) {
  ByteReader in{bytes};
  if (const std::uint64_t format = in.number(); format != kAloneFormat) {
    throw JournalDamaged{fmt::format("stored changes are in the unknown format {}", format),
                         "run the version of tidemark that stored them, or a later one"};
  }
  return BatchDecoder{}.decode(in.rest());
}

}  // namespace tidemark
