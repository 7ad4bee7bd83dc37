#include "sources/registry.h"

#include "core/text.h"
#include "sources/mysql/mysql_source.h"
#include "sources/postgres/postgres_source.h"

namespace tidemark {
namespace {

struct SourceKind {
  std::string_view name;
  decltype(&make_source) make;
  decltype(&source_url_problem) url_problem;
  decltype(&source_address) address;
  decltype(&source_naming) naming;
  bool has_byte_offsets;
};

// Whatever is not another's URL is for libpq to judge.
const SourceKind& kind_of(std::string_view url) {
  static constexpr SourceKind kMySql{
      "mysql", mysql::make_source, mysql::url_problem, mysql::url_address, mysql::naming, false};
  static constexpr SourceKind kLibpq{kPostgres,
                                     postgres::make_source,
                                     postgres::url_problem,
                                     postgres::url_address,
                                     [](const std::string&) { return Naming{}; },
                                     true};
  url = trim(url);
  return url.starts_with("mysql://") || url.starts_with("mariadb://") ? kMySql : kLibpq;
}

}  // namespace

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  const SourceKind& kind = kind_of(config->source.endpoint.url);
  return kind.make(std::move(config), std::move(stop));
}

std::optional<std::string> source_url_problem(const std::string& url) {
  return kind_of(url).url_problem(url);
}

std::string source_address(const std::string& url) { return kind_of(url).address(url); }

std::string_view source_kind(const std::string& url) { return kind_of(url).name; }

Naming source_naming(const std::string& url) { return kind_of(url).naming(std::string{trim(url)}); }

std::optional<std::uint64_t> log_bytes_between(const SourceConfig& source, Lsn from, Lsn to) {
  if (to <= from) return 0;
  return kind_of(source.endpoint.url).has_byte_offsets ? std::optional{to.offset() - from.offset()}
                                                       : std::nullopt;
}

std::optional<bool> position_includes(std::string_view position, std::string_view other) {
  return mysql::position_includes(position, other);
}

}  // namespace tidemark
