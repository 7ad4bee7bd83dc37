#include "sources/registry.h"

#include "sources/postgres/postgres_source.h"

namespace tidemark {

std::unique_ptr<Source> make_source(std::shared_ptr<const Config> config, std::stop_token stop) {
  return postgres::make_source(std::move(config), std::move(stop));
}

std::optional<std::string> source_url_problem(const std::string& url) {
  return postgres::url_problem(url);
}

std::string source_address(const std::string& url) { return postgres::url_address(url); }

std::uint64_t log_bytes_between(Lsn from, Lsn to) {
  return to > from ? to.offset() - from.offset() : 0;
}

}  // namespace tidemark
