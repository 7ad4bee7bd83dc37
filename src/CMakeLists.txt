# One target per room. A room may depend only on the rooms above it.
function(add_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/cli/commands/")
  add_library(tidemark_${name} STATIC ${sources})
  # In a unity build, each folder is one translation unit, whatever files are added elsewhere.
  set_target_properties(tidemark_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH folder ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_include_directories(tidemark_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tidemark_${name} ${ARGN})
endfunction()

add_room(core PUBLIC fmt::fmt PRIVATE OpenSSL::Crypto PkgConfig::pcre2)
add_room(os PUBLIC tidemark_core Threads::Threads
            PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json)
add_room(format PUBLIC tidemark_core PRIVATE nlohmann_json::nlohmann_json PkgConfig::pcre2)
add_room(net PUBLIC tidemark_os PRIVATE CURL::libcurl OpenSSL::SSL PkgConfig::microhttpd)
add_room(config PUBLIC tidemark_net PRIVATE tidemark_format)
add_room(pgwire PUBLIC tidemark_os PRIVATE PostgreSQL::PostgreSQL)
add_room(sources PUBLIC tidemark_config tidemark_format tidemark_pgwire
                 PRIVATE nlohmann_json::nlohmann_json PkgConfig::mariadb PkgConfig::zstd ZLIB::ZLIB
                         PkgConfig::mongoc)
add_room(sinks PUBLIC tidemark_pgwire tidemark_format tidemark_net
               PRIVATE nlohmann_json::nlohmann_json PkgConfig::hiredis librdkafka
                       PkgConfig::rabbitmq)
add_room(journal PUBLIC tidemark_os PRIVATE PkgConfig::xxhash)
add_room(state PUBLIC tidemark_sources tidemark_sinks PRIVATE nlohmann_json::nlohmann_json)
add_room(transform PUBLIC tidemark_state tidemark_journal
                   PRIVATE nlohmann_json::nlohmann_json PkgConfig::lua PkgConfig::gmp)
add_room(copy PUBLIC tidemark_transform)
add_room(engine PUBLIC tidemark_copy tidemark_journal)
add_room(status PUBLIC tidemark_engine PRIVATE nlohmann_json::nlohmann_json)
add_room(verify PUBLIC tidemark_status PRIVATE nlohmann_json::nlohmann_json)
add_room(tools PUBLIC tidemark_engine)
add_room(api PUBLIC tidemark_verify tidemark_tools
             PRIVATE nlohmann_json::nlohmann_json PkgConfig::systemd)
add_room(cli PUBLIC tidemark_tools
             PRIVATE tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json)

# Joins files of the status page, in order, into the variable that page.cpp.in serves as `name`.
function(embed_page_file name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/api/page/ OUTPUT_VARIABLE paths)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(joined "")
  foreach(path IN LISTS paths)
    file(READ ${path} part)
    string(APPEND joined "${part}")
  endforeach()
  set(${name} "${joined}" PARENT_SCOPE)
endfunction()

embed_page_file(index.html index.html)
embed_page_file(page.css page.css)
embed_page_file(page.js script/text.js script/state.js script/elements.js script/actions.js
                        script/buttons.js script/health.js script/source.js script/sinks.js
                        script/charts.js script/jobs.js script/tables.js script/main.js)
configure_file(api/page.cpp.in page.cpp @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(tidemark_api PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)
target_compile_definitions(tidemark_api PRIVATE TIDEMARK_VERSION="${PROJECT_VERSION}")

file(GLOB commands CONFIGURE_DEPENDS cli/commands/*.cpp)
add_executable(tidemark ${commands})
target_link_libraries(tidemark PRIVATE tidemark_cli tidemark_api CLI11::CLI11)
target_compile_definitions(tidemark PRIVATE TIDEMARK_VERSION="${PROJECT_VERSION}")
install(TARGETS tidemark)
