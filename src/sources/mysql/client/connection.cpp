#include "sources/mysql/client/connection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <mariadb/mysql.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "sources/mysql/client/address.h"

namespace tidemark::mysql {
namespace {

constexpr unsigned kLockWaitTimeout = 1205;
constexpr unsigned kTlsFailure = 2026;

template <std::size_t size>
bool is_among(unsigned code, const std::array<unsigned, size>& codes) {
  return std::ranges::count(codes, code) > 0;
}

bool is_transient(unsigned code) {
  // A full disk or memory, too many connections, a shutdown, a host that is blocked, the network, a
  // deadlock, limits of the account, a read-only server, a kill, a table that was rebuilt,
  // idleness.
  constexpr std::array<unsigned, 27> kCodes{1021, 1037, 1038, 1040, 1041, 1053, 1114, 1129, 1135,
                                            1152, 1158, 1159, 1160, 1161, 1203, 1213, 1226, 1290,
                                            1317, 1412, 1836, 1927, 1969, 3024, 3032, 3169, 4031};
  // The client library's own are from 2000 to 2999, and from 5000.
  return is_among(code, kCodes) || (code >= 2000 && code < 3000) || code >= 5000 || code == 0;
}

// The library has one code for all that can end a handshake.
bool is_cut_off(std::string_view message) {
  return std::ranges::any_of(
      std::array{"unexpected eof", "reset by peer", "Broken pipe", "timed out",
                 "temporarily unavailable", "Success"},
      [&](const char* words) { return message.find(words) != std::string_view::npos; });
}

void set_tls(MYSQL* handle, const Address& address) {
  using Tls = Address::Tls;
  const my_bool uses_tls = address.tls == Tls::Disabled ? 0 : 1;
  const my_bool verifies = address.tls >= Tls::VerifyCa ? 1 : 0;
  mysql_optionsv(handle, MYSQL_OPT_SSL_ENFORCE, &uses_tls);
  mysql_optionsv(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
  for (const auto& [option, file] : {std::pair{MYSQL_OPT_SSL_CA, &address.ca_file},
                                     {MYSQL_OPT_SSL_CERT, &address.cert_file},
                                     {MYSQL_OPT_SSL_KEY, &address.key_file}}) {
    if (uses_tls != 0 && !file->empty()) mysql_optionsv(handle, option, file->c_str());
  }
  // Only a server that has proved itself may ask for the password as it is.
  if (verifies == 0)
    mysql_optionsv(handle, MARIADB_OPT_RESTRICTED_AUTH,
                   "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519");
}

std::vector<Field> fields_of(MYSQL_RES* result) {
  std::vector<Field> fields;
  for (const MYSQL_FIELD& field : std::span{mysql_fetch_fields(result), mysql_num_fields(result)}) {
    MARIADB_CONST_STRING format{};
    mariadb_field_attr(&format, &field, MARIADB_FIELD_ATTR_FORMAT_NAME);
    fields.push_back({field.name,
                      {field.db, field.org_table},
                      field.org_name,
                      static_cast<unsigned>(field.type),
                      field.flags,
                      field.charsetnr,
                      field.decimals,
                      field.length,
                      std::string_view{format.str, format.length} == "json"});
  }
  return fields;
}

}  // namespace

ServerError::ServerError(unsigned code, std::string message)
    : StopError{"the source refused: " + message,
                "remove that cause on the server, then start again"},
      code_{code},
      message_{std::move(message)} {}

bool ServerError::is_denial() const {
  return is_among(code_, std::to_array<unsigned>({1044, 1045, 1142, 1143, 1227}));
}

bool ServerError::is_about_unknown_name() const {
  return is_among(code_, std::to_array<unsigned>({1049, 1054, 1146}));
}

void Connection::Close::operator()(st_mysql* handle) const { mysql_close(handle); }

Connection::Connection(const Endpoint& endpoint, std::stop_token stop, Duration patience)
    : stop_{std::move(stop)} {
  [[maybe_unused]] static const int once = mysql_library_init(0, nullptr, nullptr);
  handle_.reset(mysql_init(nullptr));
  if (!handle_) throw std::bad_alloc{};
  log_in(endpoint, patience);
  socket_ =
      std::make_unique<Descriptor>(fcntl(mysql_get_socket(handle_.get()), F_DUPFD_CLOEXEC, 0));
  interrupter_ = std::make_unique<std::stop_callback<std::function<void()>>>(
      stop_, [socket = socket_->get()] { shutdown(socket, SHUT_RDWR); });
  is_mariadb_ = mariadb_connection(handle_.get()) != 0;
  // A waiting reader must not have the application queue behind it.
  query(
      "SET sql_mode = '', time_zone = '+00:00', character_set_results = NULL, autocommit = 1, "
      "lock_wait_timeout = 1,"
      " innodb_lock_wait_timeout = 1, sql_select_limit = 18446744073709551615, sql_big_selects = 1,"
      " sql_quote_show_create = 1, group_concat_max_len = 1073741824");
  query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
  server_identity_ = value(
      is_mariadb_ ? "SELECT LEFT(SHA2(CONCAT_WS(' ', @@hostname, @@port, @@server_id), 256), 16)"
                  : "SELECT @@server_uuid");
}

void Connection::require_server(const std::string& identity) const {
  if (identity != server_identity_) throw RetryError{"the source has become another server"};
}

void Connection::log_in(const Endpoint& endpoint, Duration patience) {
  Address address = Address::parse(endpoint.url);
  if (endpoint.password_command.is_set()) address.password = endpoint.password_command.run(stop_);
  MYSQL* const handle = handle_.get();
  const auto seconds =
      static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(patience).count());
  const unsigned to_connect = std::min(seconds, 10U);
  const unsigned off = 0;
  const unsigned protocol = address.socket.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_TIMEOUT, &to_connect);
  mysql_optionsv(handle, MYSQL_OPT_READ_TIMEOUT, &seconds);
  mysql_optionsv(handle, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
  mysql_optionsv(handle, MYSQL_OPT_LOCAL_INFILE, &off);
  mysql_optionsv(handle, MYSQL_OPT_PROTOCOL, &protocol);
  mysql_optionsv(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  mysql_optionsv(handle, MYSQL_OPT_CONNECT_ATTR_ADD, "program_name", "tidemark");
  set_tls(handle, address);
  if (mysql_real_connect(handle, address.socket.empty() ? address.host.c_str() : "localhost",
                         address.user.c_str(), address.password.c_str(), address.database.c_str(),
                         address.port, address.socket.empty() ? nullptr : address.socket.c_str(),
                         0) == nullptr) {
    const unsigned code = mysql_errno(handle);
    const std::string cause =
        fmt::format("cannot log in to {}: {}", address.text(), mysql_error(handle));
    if (stop_.stop_requested()) throw Cancelled{};
    if (code == 1044)
      throw LoginRefused{cause,
                         fmt::format("GRANT SELECT ON {}.* TO {};", backquoted(address.database),
                                     backquoted(address.user))};
    // 2059 and 5010 mean an authentication plugin that cannot be used.
    if (code == kTlsFailure ? is_cut_off(cause)
                            : is_transient(code) && code != 2059 && code != 5010)
      throw RetryError{cause};
    throw LoginRefused{cause, "check the URL's user, password, database and TLS options"};
  }
  // The library goes on in plain text if the server has no TLS.
  if (address.tls >= Address::Tls::Required && mysql_get_ssl_cipher(handle) == nullptr)
    throw LoginRefused{fmt::format("{} does not offer TLS, which the URL asks for", address.text()),
                       "give the server a certificate"};
}

void Connection::fail() const {
  if (stop_.stop_requested()) throw Cancelled{};
  const unsigned code = mysql_errno(handle_.get());
  const std::string message = as_utf8(mysql_error(handle_.get()));
  if (code == kLockWaitTimeout) throw LockBusy{message};
  if (is_transient(code)) throw RetryError{message};
  throw ServerError{code, message};
}

void Connection::each(const std::string& statement, const OnRow& on_row,
                      const std::function<void(const std::vector<Field>&)>& on_fields) {
  MYSQL* const handle = handle_.get();
  if (mysql_real_query(handle, statement.data(), statement.size()) != 0) fail();
  if (mysql_field_count(handle) == 0) return;
  const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> result{mysql_use_result(handle),
                                                                mysql_free_result};
  if (!result) fail();
  std::vector<Value> row(mysql_num_fields(result.get()));
  try {
    if (on_fields) on_fields(fields_of(result.get()));
    while (const char* const* const values = mysql_fetch_row(result.get())) {
      const auto* const lengths = mysql_fetch_lengths(result.get());
      for (std::size_t i = 0; i < row.size(); ++i)
        row[i] = values[i] == nullptr ? Value{} : Value{std::string_view{values[i], lengths[i]}};
      on_row(row);
    }
  } catch (...) {
    // Without this, freeing the result would read all its remaining rows.
    shutdown(socket_->get(), SHUT_RDWR);
    throw;
  }
  if (mysql_errno(handle) != 0) fail();
}

std::vector<Connection::Strings> Connection::query(const std::string& statement) {
  std::vector<Strings> rows;
  each(statement, [&](Row row) {
    Strings& values = rows.emplace_back();
    for (const Value value : row) values.emplace_back(value.text());
  });
  return rows;
}

std::string Connection::value(const std::string& statement) {
  const std::vector<Strings> rows = query(statement);
  return rows.empty() ? "" : rows.front().front();
}

void Connection::send_command(unsigned command, std::string_view arguments) {
  constexpr my_bool kSkipReply = 1;
  if (handle_->methods->db_command(handle_.get(), static_cast<enum_server_command>(command),
                                   arguments.data(), arguments.size(), kSkipReply, nullptr) != 0)
    fail();
}

std::string_view Connection::read_packet() {
  const auto size = mysql_net_read_packet(handle_.get());
  if (size == packet_error || size == 0) fail();
  return {reinterpret_cast<const char*>(handle_->net.read_pos), size};
}

Connection& BriefConnection::get() {
  if (!connection_) {
    connection_ = std::make_unique<Connection>(endpoint_, stop_, patience_);
    opened_ = Clock::now();
  }
  return *connection_;
}

void BriefConnection::close_if_old(Instant now) {
  if (now - opened_ > std::chrono::seconds{5}) connection_.reset();
}

std::string backquoted(std::string_view name) {
  std::string quoted{'`'};
  for (const char c : name) quoted.append(c == '`' ? 2 : 1, c);
  return quoted + '`';
}

std::string backquoted(const TableName& name) {
  return backquoted(name.schema) + '.' + backquoted(name.table);
}

std::string text_literal(std::string_view text) { return fmt::format("_utf8mb4 x'{}'", hex(text)); }

}  // namespace tidemark::mysql
