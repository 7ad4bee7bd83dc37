#include "core/units.h"
#include "fuzz/target.h"
#include "sources/mysql/binlog/groups.h"
#include "sources/mysql/binlog/rows_event.h"
#include "unit/binlog_wire.h"

namespace tidemark::fuzz {
namespace {

void decode_rows(mysql::Group& group, mysql::Charsets& charsets, bool is_mariadb) {
  mysql::TableMap map;
  mysql::RowsEvent rows;
  while (const auto spooled = group.rows.next()) {
    const Isolated bytes{*spooled};
    const mysql::BinlogEvent event{bytes.view()};
    if (event.type == mysql::EventType::TableMap) {
      map = mysql::TableMap::read(event, charsets, is_mariadb);
      continue;
    }
    for (const bool is_whole = rows.open(event, map); is_whole && rows.has_more();) {
      const Event change = rows.next();
      ensure(std::max(change.old_row.size(), change.new_row.size()) == map.columns.size(),
             "a row has its table's columns");
    }
  }
}

void fuzz_binlog(Input input) try {
  static mysql::Charsets charsets = mysql::wire::charsets();
  const bool is_mariadb = input.below(2) == 1;
  mysql::GroupGatherer groups{{.charsets = charsets,
                               .is_mariadb = is_mariadb,
                               .wants = [](auto, auto) { return true; },
                               .spill = {scratch_directory(), 8 * kMiB}}};
  while (!input.empty()) {
    const Isolated bytes{input.part()};
    if (mysql::Group* const group = groups.take(bytes.view()))
      decode_rows(*group, charsets, is_mariadb);
  }
  // NOLINTBEGIN(*-empty-catch): these stop the pipeline
} catch (const GapError&) {
} catch (const StopError&) {
}
// NOLINTEND(*-empty-catch)

}  // namespace

Target binlog_target() {
  using namespace mysql::wire;
  using namespace std::string_literals;
  using mysql::EventType;
  using mysql::little_endian;
  const std::string json = "\0\1\0\x0C\0\x0B\0\1\0\5\7\0a"s;
  const std::string document = little_endian(json.size(), 4) + json;
  const std::string edit = '\0' + counted("$.a") + counted("\5\2\0"s);
  const std::string edited = little_endian(7, 8) + "\2\0\1\1\1\0"s + document + "\1\1\0"s +
                             little_endian(edit.size(), 4) + edit;
  const std::string whole = query("BEGIN") + commit();
  // One block of zstd that is stored as it is.
  const std::string frame = "\x28\xB5\x2F\xFD\x20" + little_endian(whole.size(), 1) +
                            little_endian((whole.size() << 3U) | 1U, 3) + whole;
  const std::vector<Texts> bodies{
      {table_map(8, ""), insert(little_endian(5, 8))},
      {table_map(246, "\x0C\3"), insert("\x7F\xFF\xFF\xFE\xFE\x0B")},
      {table_map(19, "\2"), insert("\x7F\xFF\xFF\xFF")},
      {table_map(18, "\0"s), insert("\x99\xA5\x42\0\0"s)},
      {table_map(15, "\x28\0"s), query("SAVEPOINT a"), insert(counted("é")),
       query("ROLLBACK TO a")},
      {table_map(254, "\xF8\1", '\5' + counted('\2' + counted("a") + counted("b"))), insert("\3")},
      {table_map(245, "\4"), insert(document), event(EventType::PartialUpdateRows, edited)},
      {query("ALTER TABLE `t` /*!1 ADD c int DEFAULT 'a', */ RENAME COLUMN a TO b, RENAME db.u")},
      {event(EventType::Payload, "\2\1\0\0"s + frame), gtid(2)},
      {event(EventType::MariaDbGtid, little_endian(1, 8) + little_endian(0, 6))}};
  Target target{"binlog", fuzz_binlog};
  for (const Texts& body : bodies)
    target.seeds.push_back(as_byte(0) + as_parts({gtid(1), query("BEGIN")}) + as_parts(body) +
                           as_parts({commit()}));
  return target;
}

}  // namespace tidemark::fuzz
