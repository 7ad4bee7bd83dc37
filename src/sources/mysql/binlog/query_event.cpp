#include "sources/mysql/binlog/query_event.h"

#include "sources/mysql/values/logged_values.h"

namespace tidemark::mysql {

QueryEvent::QueryEvent(const BinlogEvent& event) {
  Bytes in{event.body};
  thread = static_cast<std::uint32_t>(in.number(4));
  // How long it took.
  in.take(4);
  const std::uint64_t database_size = in.number(1);
  // Its error code.
  in.take(2);
  const std::uint64_t settings_size = in.number(2);
  // Where LOAD DATA names its file.
  in.take(event.type == EventType::ExecuteLoad ? 13 : 0);
  settings_ = in.take(settings_size);
  database_ = in.take(database_size);
  in.take(1);
  text = in.rest();
  if (event.type == EventType::CompressedQuery) text = inflated_ = inflated(text);
}

Statement QueryEvent::statement(Charsets& charsets, bool is_mariadb, bool folds_table_names) const {
  enum class Setting : std::uint8_t {
    Flags = 0,
    SqlMode = 1,
    AutoIncrement = 3,
    Charsets = 4,
    Catalog = 6
  };
  constexpr std::uint64_t kAnsiQuotes = 1U << 2U;
  constexpr std::uint64_t kNoBackslashEscapes = 1U << 20U;
  std::uint64_t mode = 0;
  std::string charset = "utf8mb4";
  // Settings do not say how long they are, and those that matter come first.
  for (Bytes in{settings_}; !in.empty();) {
    const auto setting = static_cast<Setting>(in.number(1));
    if (setting == Setting::SqlMode) {
      mode = in.number(8);
    } else if (setting == Setting::Flags || setting == Setting::AutoIncrement ||
               setting == Setting::Catalog) {
      in.take(setting == Setting::Catalog ? in.number(1) : 4);
    } else {
      if (setting == Setting::Charsets)
        charset = charsets.collation(static_cast<unsigned>(in.number(2))).charset;
      break;
    }
  }
  return {charsets.named(charset).converted(text),
          std::string{database_},
          {(mode & kAnsiQuotes) != 0, (mode & kNoBackslashEscapes) == 0, is_mariadb},
          folds_table_names};
}

}  // namespace tidemark::mysql
