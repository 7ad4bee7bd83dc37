#include "sources/mongodb/client/connection.h"

#include <fmt/core.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "os/log.h"
#include "sources/mongodb/client/address.h"

namespace tidemark::mongodb {
namespace {

using namespace std::chrono_literals;

// After a stop, a call that is about to end is still waited for.
constexpr Duration kGraceAfterStop = 300ms;
constexpr Duration kSilenceBeforeDoubt = 5s;
constexpr std::uint32_t kUnauthorized = 13;

void set_unless_given(mongoc_uri_t* uri, const char* option, Duration timeout) {
  if (mongoc_uri_get_option_as_int32(uri, option, 0) == 0)
    mongoc_uri_set_option_as_int32(uri, option, static_cast<std::int32_t>(timeout / 1ms));
}

}  // namespace

struct Connection::Session {
  explicit Session(const std::string& url) : address{url} {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { close(); }

  void open() {
    bson_error_t error{};
    client = mongoc_client_new_from_uri_with_error(address.get(), &error);
    if (client == nullptr) throw_unreachable(error);
    mongoc_client_set_error_api(client, MONGOC_ERROR_API_VERSION_2);
    mongoc_server_description_t* const primary =
        mongoc_client_select_server(client, true, nullptr, &error);
    if (primary == nullptr) throw_unreachable(error);
    options.add("serverId", static_cast<int>(mongoc_server_description_id(primary)));
    member = static_cast<const char*>(mongoc_server_description_host(primary)->host_and_port);
    mongoc_server_description_destroy(primary);
    // A member that has yet to join a set has no sessions, and is refused after its hello.
    session = mongoc_client_start_session(client, nullptr, nullptr);
    if (session != nullptr) mongoc_client_session_append(session, options.get(), nullptr);
  }

  [[nodiscard]] Bson run(const std::string& database, const Bson& command,
                         std::string_view role) const {
    Bson answer;
    bson_error_t error{};
    const bool is_done = mongoc_client_command_with_opts(
        client, database.c_str(), command.get(), nullptr, options.get(), answer.get(), &error);
    if (!is_done) throw_failure(error, database, role);
    return answer;
  }

  [[noreturn]] void throw_failure(const bson_error_t& error, const std::string& database,
                                  std::string_view role) const {
    if (error.domain != MONGOC_ERROR_SERVER) throw_unreachable(error);
    if (error.code != kUnauthorized)
      throw ServerError{error.code, fmt::format("the source refuses: {}",
                                                static_cast<const char*>(error.message))};
    // The server's own message repeats the command, with any keys in it.
    throw PassingRefusal{
        fmt::format("the source does not let this user {} {}", role == "read" ? "read" : "write to",
                    database == "admin" ? "every database" : "database " + database),
        address.grant_of(database == "admin" ? "readAnyDatabase" : role, database)};
  }

  [[noreturn]] void throw_unreachable(const bson_error_t& error) const {
    const std::string_view message = static_cast<const char*>(error.message);
    if (error.domain == MONGOC_ERROR_CLIENT && error.code == MONGOC_ERROR_CLIENT_AUTHENTICATE &&
        message.find("socket error") == std::string_view::npos)
      throw LoginRefused{fmt::format("the source refuses the login: {}", message),
                         "correct the user or the password in the source's URL. A user that was "
                         "made in admin needs ?authSource=admin"};
    if (message.find("certificate") != std::string_view::npos)
      throw PassingRefusal{fmt::format("cannot verify {}: {}", address.text(), message),
                           "set tlsCAFile in the source's URL to the authority's certificate, and "
                           "name the hosts as their certificates do"};
    // With no member's own failure to tell of, the members have answered.
    if (error.domain == MONGOC_ERROR_SERVER_SELECTION &&
        message.find('[') == std::string_view::npos)
      throw RetryError{fmt::format("{} has no primary, or is not the replicaSet that the URL names",
                                   address.text())};
    throw RetryError{fmt::format("cannot reach {}: {}", address.text(), message)};
  }

  void close() {
    if (cursor != 0) {
      const Bson kill = Bson::of("killCursors", cursor_collection, "cursors", Array::of(cursor));
      mongoc_client_command_with_opts(client, cursor_database.c_str(), kill.get(), nullptr,
                                      options.get(), nullptr, nullptr);
    }
    cursor = 0;
    mongoc_client_session_destroy(std::exchange(session, nullptr));
    mongoc_client_destroy(std::exchange(client, nullptr));
  }

  Address address;
  mongoc_client_t* client = nullptr;
  mongoc_client_session_t* session = nullptr;
  std::string member;
  Bson options;
  std::int64_t cursor = 0;
  std::string cursor_database;
  std::string cursor_collection;
};

Connection::Connection(Endpoint endpoint, std::stop_token stop, Duration timeout)
    : endpoint_{std::move(endpoint)},
      stop_{std::move(stop)},
      session_{std::make_shared<Session>(endpoint_.url)} {
  mongoc_uri_t* const uri = session_->address.get();
  if (endpoint_.password_command.is_set() &&
      !mongoc_uri_set_password(uri, endpoint_.password_command.run(stop_).c_str()))
    throw LoginRefused{"password_command prints what is not UTF-8", "correct the command"};
  if (mongoc_uri_get_appname(uri) == nullptr) mongoc_uri_set_appname(uri, "tidemark");
  // Finding the primary waits this long for each member that is silent.
  set_unless_given(uri, MONGOC_URI_CONNECTTIMEOUTMS, 5s);
  set_unless_given(uri, MONGOC_URI_SOCKETTIMEOUTMS, timeout);
  call(&Session::open, stop_);
  member_ = session_->member;
}

Connection::~Connection() {
  const std::stop_source at_once;
  at_once.request_stop();
  try {
    if (session_) call(&Session::close, at_once.get_token());
  } catch (const std::exception& error) {
    log::debug("closing a connection to the source: {}", error.what());
  }
}

// The library can only block, and cannot be interrupted. So each call has a thread of its own,
// which is left to finish alone, with the session, once nobody waits for it.
void Connection::call(std::function<void(Session&)> work, const std::stop_token& stop) {
  struct Outcome {
    std::mutex mutex;
    std::condition_variable_any changed;
    bool is_known = false;
    std::exception_ptr failure;
  };
  if (!session_) throw RetryError{"the connection to the source has been given up"};
  const auto outcome = std::make_shared<Outcome>();
  std::thread worker{[outcome, session = session_, work = std::move(work)] {
    try {
      work(*session);
    } catch (...) {
      outcome->failure = std::current_exception();
    }
    const std::scoped_lock lock{outcome->mutex};
    outcome->is_known = true;
    outcome->changed.notify_one();
  }};
  const auto ends_within = [&](Duration time, const std::stop_token& unless) {
    std::unique_lock lock{outcome->mutex};
    return outcome->changed.wait_for(lock, unless, time, [&] { return outcome->is_known; });
  };
  while (!ends_within(kSilenceBeforeDoubt, stop)) {
    if (stop.stop_requested() ? ends_within(kGraceAfterStop, {}) : !has_lost_primary()) continue;
    session_.reset();
    worker.detach();
    if (stop.stop_requested()) throw Cancelled{};
    throw RetryError{fmt::format("{} does not answer as the source's primary", member_)};
  }
  worker.join();
  if (outcome->failure) std::rethrow_exception(outcome->failure);
}

bool Connection::has_lost_primary() const try {
  return !member_.empty() && Connection{endpoint_, stop_, kSilenceBeforeDoubt}.member_ != member_;
} catch (const std::exception&) {
  return true;
}

Bson Connection::run(const std::string& database, Bson command, std::string_view role) {
  if (stop_.stop_requested()) throw Cancelled{};
  const auto message = std::make_shared<Bson>(std::move(command));
  call([=, role = std::string{role}](
           Session& session) { *message = session.run(database, *message, role); },
       stop_);
  return std::move(*message);
}

void Connection::note_cursor(Document cursor) {
  const std::string_view place = cursor["ns"].text();
  session_->cursor = cursor["id"].integer();
  session_->cursor_database = place.substr(0, place.find('.'));
  session_->cursor_collection = place.substr(place.find('.') + 1);
}

std::optional<Bson> Connection::get_more() const {
  if (!session_ || session_->cursor == 0) return std::nullopt;
  return Bson::of("getMore", session_->cursor, "collection", session_->cursor_collection);
}

void Connection::read_cursor(Bson reply, const std::function<void(Document)>& on_document) {
  while (true) {
    note_cursor(reply["cursor"].document());
    batch_in(reply).for_each([&](const Element& item) { on_document(item.document()); });
    std::optional<Bson> more = get_more();
    if (!more) return;
    reply = run(session_->cursor_database, std::move(*more));
  }
}

Document batch_in(const Bson& reply) {
  const Document cursor = reply["cursor"].document();
  const Element first = cursor["firstBatch"];
  return (first ? first : cursor["nextBatch"]).document();
}

}  // namespace tidemark::mongodb
