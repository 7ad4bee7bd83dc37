if(TIDEMARK_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

function(add_suite name directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE GTest::gmock_main ${ARGN})
  # Tests compile much faster unoptimised, and the code they exercise is optimised already.
  if(directory STREQUAL unit)
    target_compile_options(${name} PRIVATE -O0)
  endif()
  gtest_discover_tests(${name} DISCOVERY_TIMEOUT 60)
endfunction()

include(GoogleTest)
add_suite(unit_tests unit tidemark_cli tidemark_journal rapidcheck nlohmann_json::nlohmann_json
          PkgConfig::xxhash)
target_sources(unit_tests PRIVATE sim/torn_files.cpp)
add_suite(sim_tests sim tidemark_engine)

# Preloaded by end-to-end tests: to watch, stall and fail syncs, and to answer DNS queries.
foreach(shim disk_shim dns_shim)
  add_library(${shim} MODULE e2e/${shim}.cpp)
  set_target_properties(${shim} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(${shim} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
