#pragma once

#include <string_view>

namespace tidemark {

// What the config and the status must know of a kind of source, before any has been reached.
struct SourceKind {
  // The identifier that the status reports.
  std::string_view name;
  // The product's name, for messages.
  std::string_view title;
  std::string_view log_name;
  std::string_view example_url;
  std::string_view manual;
  // The keys under [source] that it takes and some other kind does not, each between spaces.
  std::string_view own_keys;
  bool has_byte_offsets = false;
  // The source answers SQL, which joined documents are written in.
  bool has_joins = false;
  bool has_gtids = false;
};

inline constexpr std::string_view kPostgres = "postgres";

}  // namespace tidemark
