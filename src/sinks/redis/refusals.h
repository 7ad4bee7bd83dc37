#pragma once

#include <string_view>

#include "sinks/redis/address.h"

namespace tidemark::redis {

// Sorts an error reply of the server at `address` into retry or stop.
[[noreturn]] void throw_error(std::string_view reply, const Address& address);
// Whether the reply says that this user can never run that command here.
bool is_forbidden(std::string_view reply);
// Whether the reply, or an error that repeats it, says that the user lacks a key pattern.
bool denies_key(std::string_view reply);

[[noreturn]] void refuse_cluster();
[[noreturn]] void refuse_stranger();

}  // namespace tidemark::redis
