#include "sources/registry.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "sources/mongodb/mongodb_source.h"
#include "sources/mysql/mysql_source.h"
#include "sources/postgres/postgres_source.h"

namespace tidemark {
namespace {

struct Entry {
  SourceKind kind;
  std::array<std::string_view, 2> schemes;
  decltype(&make_source) make;
  decltype(&source_url_problem) url_problem;
  decltype(&source_address) address;
  decltype(&source_naming) naming;
};

// Whatever is not another's URL is for libpq to judge, so PostgreSQL comes last.
const Entry& entry_for(std::string_view url) {
  static const std::array<Entry, 3> entries{{
      {mysql::kKind,
       {"mysql://", "mariadb://"},
       mysql::make_source,
       mysql::url_problem,
       mysql::url_address,
       mysql::naming},
      {mongodb::kKind,
       {"mongodb://", "mongodb+srv://"},
       mongodb::make_source,
       mongodb::url_problem,
       mongodb::url_address,
       mongodb::naming},
      {postgres::kKind,
       {},
       postgres::make_source,
       postgres::url_problem,
       postgres::url_address,
       [](const std::string&) { return Naming{}; }},
  }};
  return *std::ranges::find_if(entries, [text = trim(url)](const Entry& entry) {
    return text.starts_with(entry.schemes[0]) || text.starts_with(entry.schemes[1]);
  });
}

}  // namespace

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  const Entry& entry = entry_for(config->source.endpoint.url);
  return entry.make(std::move(config), std::move(stop));
}

std::optional<std::string> source_url_problem(const std::string& url) {
  return entry_for(url).url_problem(url);
}

std::string source_address(const std::string& url) { return entry_for(url).address(url); }

const SourceKind& source_kind(const std::string& url) { return entry_for(url).kind; }

Naming source_naming(const std::string& url) {
  return entry_for(url).naming(std::string{trim(url)});
}

std::optional<std::uint64_t> log_bytes_between(const SourceConfig& source, Lsn from, Lsn to) {
  if (to <= from) return 0;
  return source_kind(source.endpoint.url).has_byte_offsets
             ? std::optional{to.offset() - from.offset()}
             : std::nullopt;
}

std::optional<bool> position_includes(std::string_view position, std::string_view other) {
  return mysql::position_includes(position, other);
}

}  // namespace tidemark
