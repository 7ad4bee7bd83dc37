# Only the files that the targets reach are compiled, joined room by room.
set(core arena batch batcher digest error event lsn names position regex schema text units)
set(os file process record_file stored_json)
set(journal bytes entry_codec recovery run_scanner segment_file segment_writer segments shape_codec)
set(pgwire copy_text server_text wire_reader)
set(sources assembler pgoutput relations replication_stream slot_window spill streamed_transactions
            witness)
list(TRANSFORM sources PREPEND postgres/stream/)
set(mysql binlog/event_spool binlog/groups binlog/gtid_events binlog/query_event binlog/rows_event
          binlog/savepoints binlog/table_map client/gtid_set sql/effects sql/tokens values/binary_json values/charsets
          values/column_type values/logged_values values/spelling)
list(TRANSFORM mysql PREPEND mysql/)
list(APPEND sources ${mysql})
set(format array_reader buffer describe_row json_events json_text json_values temporal
           connect/json_writer connect/schema debezium/column_default debezium/mapping
           debezium/mysql_types debezium/numbers debezium/structures debezium/times)
set(net listen_address url)
set(sinks file/log_reader file/manifest file/marks file/segment_log file/segment_scan)

file(GLOB targets CONFIGURE_DEPENDS *.cpp)
list(APPEND targets ../sim/torn_files.cpp)
add_executable(fuzzer ${targets})
set_source_files_properties(${targets} PROPERTIES UNITY_GROUP targets)
foreach(room core os journal pgwire sources format net sinks)
  list(TRANSFORM ${room} REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/${room}/\\0.cpp")
  target_sources(fuzzer PRIVATE ${${room}})
  set_source_files_properties(${${room}} PROPERTIES UNITY_GROUP ${room})
endforeach()
set_target_properties(fuzzer PROPERTIES UNITY_BUILD_MODE GROUP)

target_include_directories(fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzzer PRIVATE fmt::fmt nlohmann_json::nlohmann_json OpenSSL::Crypto
                                     PostgreSQL::PostgreSQL PkgConfig::pcre2 PkgConfig::xxhash
                                     PkgConfig::zstd ZLIB::ZLIB)
# Some parsers share a file with code that needs a connection, which the linker must drop.
# The check of vptrs would want the survey, and with it the whole source.
target_compile_options(fuzzer PRIVATE -fsanitize=fuzzer -fno-sanitize=vptr -ffunction-sections
                                      -fdata-sections)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--gc-sections,-z,start-stop-gc)
