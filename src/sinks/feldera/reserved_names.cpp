#include "sinks/feldera/reserved_names.h"

#include <algorithm>
#include <string>

#include "core/text.h"

namespace tidemark::feldera {
namespace {

// The compiler's own tables, and its functions and operators but for the aggregates: Feldera's, and
// those of Calcite's standard table. A name too many costs only an underscore.
constexpr std::string_view kReservedTableNames =
    "abs acos acosh all and any argument_assignment array array_append array_compact array_concat "
    "array_contains array_distinct array_except array_exists array_filter array_insert "
    "array_intersect array_join array_length array_max array_min array_position array_prepend "
    "array_remove array_repeat array_reverse array_size array_to_string array_union "
    "arrays_overlap as ascii asin asinh atan atan2 atanh between bin2utf8 bitand bitcount bitnot "
    "bitor bitxor blackbox bround cardinality case cast cbrt ceil ceiling char_length "
    "character_length chr classifier coalesce column_list concat concat_ws connector_metadata "
    "contains convert convert_timezone cos cosh cot coth csc csch cube current_catalog "
    "current_date current_path current_role current_schema current_time current_timestamp "
    "current_user current_value cursor date date_add date_part date_sub date_trunc dateadd "
    "datediff datetime dayofmonth dayofweek dayofyear default degrees desc descriptor div_null "
    "dow doy element equals error_view escape except exists exp extend extract "
    "feldera_error_table filter final finite_or_null first floor format_date format_time "
    "format_timestamp greatest greatest_ignore_nulls grouping grouping_id gunzip hop hop_end "
    "hop_start hour if ifnull ilike in initcap initcap_spaces intersect interval is_inf is_nan "
    "json_array json_depth json_exists json_insert json_keys json_length json_object "
    "json_object_keys json_pretty json_query json_remove json_replace json_set json_storage_size "
    "json_type json_value last last_day lateral least least_ignore_nulls left leftshift len "
    "length like ln localtime localtimestamp log log10 lower make_date make_time make_timestamp "
    "map map_concat map_contains_key map_keys map_values match_number md5 measure minute mod "
    "month multiset new next next_value not now nullif octet_length offset or ordinal over "
    "overlaps overlay parse_date parse_json parse_time parse_timestamp pi position power precedes "
    "prev quarter radians rand rand_integer regexp_replace reinterpret repeat replace reverse "
    "right rightshift rlike rollup round row running safe_cast safe_offset sec sech second "
    "separator sequence session session_end session_start session_user sign sin sinh some "
    "sort_array split split_part sqrt substr substring succeeds system_user table tablesample tan "
    "tanh time time_trunc timestamp timestamp_trunc timestampadd timestampdiff to_hex to_int "
    "to_json transform translate trim trunc truncate tumble tumble_end tumble_start typeof union "
    "unique unnest upper user values variant_deep_filter variant_deep_map variant_filter "
    "variant_map variant_merge variantnull week writelog xxhash year ";

}  // namespace

bool is_reserved_table_name(std::string_view name) {
  const std::string lower = ascii_lower(name);
  // Calcite's spatial functions, and the family of JSON_EACH.
  if (lower.starts_with("st_") || lower.starts_with("json_each_")) return true;
  return std::ranges::count(split(kReservedTableNames, ' '), lower) > 0;
}

}  // namespace tidemark::feldera
