# The target librdkafka: the system's library, or the static one that librdkafka.sh builds.
set(TIDEMARK_LIBRDKAFKA "" CACHE PATH "Where ./dev has built librdkafka; empty for the system's")

add_library(librdkafka INTERFACE)
if(TIDEMARK_LIBRDKAFKA)
  pkg_check_modules(rdkafka_needs REQUIRED IMPORTED_TARGET libsasl2 liblz4 libzstd zlib)
  target_link_libraries(librdkafka INTERFACE ${TIDEMARK_LIBRDKAFKA}/librdkafka.a
                        PkgConfig::rdkafka_needs CURL::libcurl OpenSSL::SSL ${CMAKE_DL_LIBS})
  set(rdkafka_header ${TIDEMARK_LIBRDKAFKA}/rdkafka.h)
else()
  pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka>=2.0)
  target_link_libraries(librdkafka INTERFACE PkgConfig::rdkafka)
  set(rdkafka_header ${rdkafka_INCLUDEDIR}/librdkafka/rdkafka.h)
endif()

# Either header is copied to one place, so that a change of library changes no compiler flag, and
# only the files that include it are compiled again.
configure_file(${rdkafka_header} include/librdkafka/rdkafka.h COPYONLY)
target_include_directories(librdkafka SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)
