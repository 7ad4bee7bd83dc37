#pragma once

#include <mongoc/mongoc.h>

#include <memory>
#include <string>

namespace tidemark::mongodb {

// A parsed and validated MongoDB connection string.
class Address {
 public:
  // Does no I/O. Throws std::invalid_argument, in words that repeat no part of the URL.
  explicit Address(const std::string& url);

  [[nodiscard]] mongoc_uri_t* get() const { return uri_.get(); }
  [[nodiscard]] std::string database() const { return mongoc_uri_get_database(get()); }
  // Hosts and database, with no secret.
  [[nodiscard]] std::string text() const;
  // What gives the URL's user a built-in role, as it is typed into mongosh.
  [[nodiscard]] std::string grant_of(std::string_view role, std::string_view database) const;

 private:
  struct Destroy {
    void operator()(mongoc_uri_t* uri) const { mongoc_uri_destroy(uri); }
  };

  std::unique_ptr<mongoc_uri_t, Destroy> uri_;
};

}  // namespace tidemark::mongodb
