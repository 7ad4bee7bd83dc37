#include "sources/postgres/stream/assembler.h"

#include <fmt/core.h>

#include <array>

#include "pgwire/wire_reader.h"
#include "sources/postgres/stream/witness.h"

namespace tidemark::postgres {
namespace {

// A logical message's content is bytes, which the server does not convert either.
void convert_text(pgoutput::Message& message, ServerText& text) {
  text.forget();
  if (auto* const change = std::get_if<pgoutput::RowChange>(&message)) {
    text.convert(change->old_row);
    text.convert(change->new_row);
  } else if (auto* const relation = std::get_if<pgoutput::Relation>(&message)) {
    text.convert(relation->schema);
    text.convert(relation->name);
    for (auto& attribute : relation->attributes) text.convert(attribute.name);
  } else if (auto* const type = std::get_if<pgoutput::Type>(&message)) {
    text.convert(type->schema);
    text.convert(type->name);
  } else if (auto* const origin = std::get_if<pgoutput::Origin>(&message)) {
    text.convert(origin->name);
  } else if (auto* const logical = std::get_if<pgoutput::LogicalMessage>(&message)) {
    text.convert(logical->prefix);
  }
}

}  // namespace

Assembler::Assembler(Options options, SourceLookups& lookups, Batcher& batcher)
    : batcher_{batcher},
      witness_{options.relations.witness},
      relations_{std::move(options.tables), std::move(options.relations), lookups},
      streamed_{std::move(options.spill), lookups},
      last_commit_end_{options.last_commit_end} {
  if (ServerText::needs_conversion_here(options.encoding)) text_.emplace(options.encoding);
}

void Assembler::take(std::string_view message, Lsn lsn, Instant now) {
  now_ = now;
  lsn_ = lsn;
  if (streamed_.in_block()) {
    streamed_.take({message, lsn});
  } else {
    dispatch(message, false);
  }
}

// A streamed Relation message takes effect only here, so it stays private until the commit, is
// discarded by an abort, and afterwards is the table's shape: just what the server assumes.
void Assembler::unspill_next(Instant now) {
  now_ = now;
  if (!committed_) return;
  if (const auto message = committed_->spill.read_next()) {
    lsn_ = message->lsn;
    dispatch(message->bytes, true);
  } else {
    on(committed_->commit);
    committed_.reset();
  }
}

void Assembler::dispatch(std::string_view message, bool streamed) {
  pgoutput::Message decoded = decoder_.decode(message, streamed);
  if (text_) convert_text(decoded, *text_);
  std::visit([this](const auto& alternative) { this->on(alternative); }, decoded);
}

void Assembler::on(const pgoutput::Begin& begin) {
  expect_transaction(false, "Begin");
  if (witness_ != nullptr)
    witness_->pass(begin.final_lsn, [this](Lsn reached) { batcher_.keepalive(reached); });
  open_ = begin;
  relations_.on_begin(begin);
  seq_ = 0;
  batcher_.begin({.commit_lsn = begin.final_lsn,
                  .xid = begin.xid,
                  .time = begin.commit_time,
                  .first_lsn = lsn_,
                  .previous_commit_end = last_commit_end_});
}

void Assembler::on(const pgoutput::Commit& commit) {
  expect_transaction(true, "Commit");
  if (commit.commit_lsn != open_.final_lsn) {
    throw ProtocolError{fmt::format("the transaction announced for {} committed at {}",
                                    open_.final_lsn.text(), commit.commit_lsn.text())};
  }
  batcher_.commit(commit.end_lsn);
  last_commit_end_ = commit.end_lsn;
}

void Assembler::on(const pgoutput::Origin& origin) {
  expect_transaction(true, "Origin");
  batcher_.set_origin(origin.name, origin.lsn);
}

void Assembler::on(const pgoutput::Relation& relation) {
  expect_transaction(true, "Relation");
  relations_.on_relation(relation);
}

void Assembler::on(const pgoutput::Type& type) { relations_.on_type(type); }

void Assembler::on(const pgoutput::RowChange& change) {
  expect_transaction(true, "A change");
  ++seq_;
  if (auto event = relations_.translate(change)) {
    event->seq = seq_;
    event->wal_record = lsn_;
    batcher_.add(*event, now_);
  }
}

void Assembler::on(const pgoutput::Truncate& truncate) {
  expect_transaction(true, "Truncate");
  for (Event event : relations_.truncated(truncate)) {
    event.seq = ++seq_;
    event.wal_record = lsn_;
    if (event.table != nullptr) batcher_.add(event, now_);
  }
}

void Assembler::on(const pgoutput::LogicalMessage& message) {
  expect_transaction(message.transactional, "A logical message");
  const std::array parts{Value{message.prefix}, Value{message.content}};
  if (message.transactional) {
    batcher_.add({.op = Op::Message, .seq = ++seq_, .new_row = parts, .wal_record = lsn_}, now_);
    return;
  }
  // Its LSN is where it ends, so confirming that position is what stops it from coming again.
  batcher_.begin({.commit_lsn = message.lsn,
                  .source = EventSource::LoneMessage,
                  .previous_commit_end = last_commit_end_});
  batcher_.add({.op = Op::Message, .new_row = parts, .wal_record = lsn_}, now_);
  batcher_.commit(message.lsn);
}

void Assembler::on(const pgoutput::StreamStart& start) {
  expect_transaction(false, "Stream Start");
  streamed_.start_block(start, lsn_);
}

void Assembler::on(const pgoutput::StreamStop& /*stop*/) {
  throw ProtocolError{"Stream Stop came without Stream Start"};
}

void Assembler::on(const pgoutput::StreamCommit& commit) {
  expect_transaction(false, "Stream Commit");
  // Checked first: once the batcher has a begin, only its commit can follow.
  Spill spill = streamed_.commit(commit.xid);
  lsn_ = spill.first_lsn();
  on(pgoutput::Begin{commit.commit.commit_lsn, commit.commit.commit_time, commit.xid});
  committed_ = {std::move(spill), commit.commit};
}

void Assembler::on(const pgoutput::StreamAbort& abort) { streamed_.abort(abort); }

void Assembler::expect_transaction(bool open, std::string_view message_name) const {
  if (batcher_.in_transaction() == open) return;
  throw ProtocolError{
      fmt::format("{} came {} a transaction", message_name, open ? "outside" : "inside")};
}

}  // namespace tidemark::postgres
