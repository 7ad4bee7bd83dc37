#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "core/error.h"
#include "core/time.h"
#include "os/endpoint.h"
#include "sources/mongodb/values/bson.h"

namespace tidemark::mongodb {

// An error that the server returned for a command. Most are transient, as after an election.
class ServerError : public RetryError {
 public:
  enum Code : std::uint16_t {
    SnapshotTooOld = 239,
    ChangeStreamHistoryLost = 286,
    CollectionUuidMismatch = 361,
    BsonObjectTooLarge = 10334,
    UnknownStage = 40324,
  };

  ServerError(std::uint32_t code, const std::string& message) : RetryError{message}, code_{code} {}
  [[nodiscard]] bool is(Code code) const { return code_ == code; }

 private:
  std::uint32_t code_;
};

// A session with the member that is primary when it opens. It stays with that member, so that its
// cursors do. One thread at a time.
class Connection {
 public:
  // The server is silent while it passes over a long backlog of others' changes. So a reply is
  // waited for as long as its member answers other connections as the primary, up to this.
  static constexpr Duration kLongestSilence = std::chrono::hours{1};

  Connection(Endpoint endpoint, std::stop_token stop, Duration timeout = kLongestSilence);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // A denial names the role that `database` calls for: on admin, one for every database.
  Bson run(const std::string& database, Bson command, std::string_view role = "read");
  // Reads to its end the cursor that `reply` opened.
  void read_cursor(Bson reply, const std::function<void(Document)>& on_document);
  // The server is asked to end this cursor when the connection closes.
  void note_cursor(Document cursor);
  // The getMore command for the noted cursor. Empty if the cursor is exhausted.
  [[nodiscard]] std::optional<Bson> get_more() const;

 private:
  struct Session;

  void call(std::function<void(Session&)> work, const std::stop_token& stop);
  [[nodiscard]] bool has_lost_primary() const;

  Endpoint endpoint_;
  // The member's host and port. Empty until the connection is open.
  std::string member_;
  std::stop_token stop_;
  // Null once a call has been abandoned.
  std::shared_ptr<Session> session_;
};

// The documents in the reply to a find, an aggregate or a getMore.
Document batch_in(const Bson& reply);

// A connection for occasional use, which is opened again after a failure or once it is old.
class BriefConnection {
 public:
  BriefConnection(Endpoint endpoint, std::stop_token stop,
                  Duration timeout = Connection::kLongestSilence)
      : endpoint_{std::move(endpoint)}, stop_{std::move(stop)}, timeout_{timeout} {}

  template <typename Work>
  auto use(const Work& work) {
    if (!connection_) opened_ = Clock::now();
    try {
      return work(connection_ ? *connection_ : connection_.emplace(endpoint_, stop_, timeout_));
    } catch (...) {
      close();
      throw;
    }
  }
  void close() { connection_.reset(); }
  void close_if_old(Instant now) {
    if (now > opened_ + std::chrono::minutes{1}) close();
  }

 private:
  Endpoint endpoint_;
  std::stop_token stop_;
  Duration timeout_;
  std::optional<Connection> connection_;
  Instant opened_;
};

}  // namespace tidemark::mongodb
