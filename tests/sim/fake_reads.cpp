#include "sim/fake_reads.h"

#include <deque>

#include "core/packed_row.h"

namespace tidemark::sim {
namespace {

// Reads page by page. A cursor is the number of the next page.
class PageSnapshot final : public Snapshot {
 public:
  PageSnapshot(const SharedFakes& fakes, SnapshotRequest request)
      : fakes_{fakes},
        request_{std::move(request)},
        source_{std::static_pointer_cast<const ExactPoint>(request_.start)},
        floor_{fakes.database.end()},
        ready_at_{fakes.within(300)},
        wanted_at_{fakes.scheduler.now()} {
    for (const auto& [table, cursor] : request_.tables) {
      next_page_[table] = number_in(Value{cursor});
      if (!cursor.empty()) fakes_.findings.count("resumed load");
    }
  }

  Status status() override {
    const Instant now = fakes_.scheduler.now();
    if (now - wanted_at_ > request_.patience) throw SnapshotAbandoned{"the sink took nothing"};
    if (!source_ && now >= ready_at_) {
      fakes_.reach_database();
      source_ = std::make_shared<ExactPoint>(fakes_.database);
    }
    return {source_ ? std::optional{source_->point} : std::nullopt, floor_};
  }

  std::optional<Piece> take() override {
    still_wanted();
    if (pieces_.empty() && !next_page_.empty() && fakes_.scheduler.now() >= ready_at_) read_page();
    if (pieces_.empty()) return std::nullopt;
    Piece piece = std::move(pieces_.front());
    pieces_.pop_front();
    return piece;
  }

  void still_wanted() override { wanted_at_ = fakes_.scheduler.now(); }

 private:
  void read_page() {
    fakes_.reach_database();
    if (fakes_.random.one_in(2)) ready_at_ = fakes_.within(300);
    const auto entry = std::next(
        next_page_.begin(), static_cast<std::ptrdiff_t>(fakes_.random.below(next_page_.size())));
    const TableId table = entry->first;
    const std::size_t page = entry->second++;
    auto rows = std::make_unique<Batch>();
    rows->enter({.source = EventSource::Snapshot});
    const bool is_exact = !fakes_.database.pins_nothing || request_.exact_tables.contains(table);
    if (!is_exact) fakes_.findings.count("load at no one moment");
    for (const auto& [key, row] :
         is_exact ? source_->tables[table] : fakes_.database.visible_rows(table)) {
      if (row.page != page) continue;
      const RowText text{key, row};
      rows->add(
          {.op = Op::Read, .table = fakes_.database.shapes()[table].get(), .new_row = text.values});
    }
    if (!rows->empty()) pieces_.push_back({Piece::Kind::Rows, table, std::move(rows)});
    const bool is_last = page + 1 >= Database::kPages;
    pieces_.push_back({is_last ? Piece::Kind::End : Piece::Kind::Checkpoint, table, nullptr,
                       std::to_string(page + 1)});
    if (is_last) next_page_.erase(entry);
  }

  SharedFakes fakes_;
  SnapshotRequest request_;
  std::shared_ptr<const ExactPoint> source_;
  Lsn floor_;
  Instant ready_at_;
  Instant wanted_at_;
  std::map<TableId, std::size_t> next_page_;
  std::deque<Piece> pieces_;
};

class PresentView final : public ReadView {
 public:
  explicit PresentView(const Database& database)
      : end_{database.end()}, unseen_{database.unseen()} {}

  [[nodiscard]] bool surely_shows(Xid xid, Lsn commit) const override {
    return commit < end_ && !unseen_.contains(xid);
  }
  [[nodiscard]] Lsn upper_bound() const override { return end_; }

 private:
  Lsn end_;
  std::set<Xid> unseen_;
};

// It never yields, since its lane may end its task at any turn.
class KeyedReader final : public TableReader {
 public:
  KeyedReader(const SharedFakes& fakes, TableId table) : fakes_{fakes}, table_{table} {}

  View read_after(const std::string& key, const std::string& /*condition*/, std::size_t limit,
                  const OnRow& on_row) override {
    const Rows rows = read();
    auto row = key.empty() ? rows.begin() : rows.upper_bound(number_in(unpack(key)[0]));
    for (; row != rows.end() && limit-- > 0; ++row) on_row(RowText{row->first, row->second}.values);
    return view();
  }
  View read_keys(std::span<const std::string> keys, const OnRow& on_row) override {
    const Rows rows = read();
    for (const std::string& key : keys) {
      if (const auto row = rows.find(number_in(unpack(key)[0])); row != rows.end())
        on_row(RowText{row->first, row->second}.values);
    }
    return view();
  }
  void wait_out_writers(bool /*anywhere*/,
                        const std::function<void(std::size_t)>& /*on_wait*/) override {
    fakes_.database.reveal_all();
  }
  Flushed flushed() override { return {fakes_.scheduler.now(), fakes_.database.end()}; }
  std::uint64_t estimated_rows() override { return 0; }

 private:
  [[nodiscard]] Rows read() const {
    if (fakes_.database.is_down) throw RetryError{"the source is down"};
    if (!fakes_.database.unseen().empty()) fakes_.findings.count("chunk that misses a commit");
    return fakes_.database.visible_rows(table_);
  }
  [[nodiscard]] View view() const {
    return fakes_.random.one_in(30) ? nullptr : std::make_shared<PresentView>(fakes_.database);
  }

  SharedFakes fakes_;
  TableId table_;
};

class RowLookups final : public Lookups {
 public:
  explicit RowLookups(const SharedFakes& fakes) : fakes_{fakes} {}

  std::optional<Row> complete(const Event& event, const std::vector<std::size_t>& holes) override {
    if (holes.empty()) return event.new_row;
    fakes_.reach_database();
    fakes_.findings.count("unchanged value read again");
    fakes_.database.reveal(event.transaction->xid.value_or(0));
    const Rows rows = fakes_.database.visible_rows(event.table->id);
    const auto row = rows.find(number_in(event.new_row[0]));
    if (row == rows.end()) return std::nullopt;
    row_ = {event.new_row[0], event.new_row[1], text_.emplace(row->first, row->second).values[2]};
    return row_;
  }
  void wait_until_visible(const std::vector<Xid>& xids) override {
    for (const Xid xid : xids) fakes_.database.reveal(xid);
  }
  void rebuild_documents(const Batch& /*changes*/, const Route& /*route*/,
                         const Output& /*out*/) override {}
  void build_documents(const Batch& /*keys*/, const Route& /*route*/,
                       const Output& /*out*/) override {}
  void close_if_old(Instant /*now*/) override {}

 private:
  SharedFakes fakes_;
  std::optional<RowText> text_;
  std::array<Value, 3> row_;
};

}  // namespace

ExactPoint::ExactPoint(Database& database) : point{database.end()} {
  database.reveal_all();
  for (const auto& shape : database.shapes()) tables.push_back(database.visible_rows(shape->id));
}

std::unique_ptr<Snapshot> make_snapshot(const SharedFakes& fakes, SnapshotRequest request) {
  return std::make_unique<PageSnapshot>(fakes, std::move(request));
}

std::unique_ptr<TableReader> make_table_reader(const SharedFakes& fakes, TableId table) {
  fakes.findings.count("backfill");
  return std::make_unique<KeyedReader>(fakes, table);
}

std::unique_ptr<Lookups> make_lookups(const SharedFakes& fakes) {
  return std::make_unique<RowLookups>(fakes);
}

}  // namespace tidemark::sim
