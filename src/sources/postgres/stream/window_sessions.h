// The server's side of catching up: the settings of the sessions that build windows, and what the
// server can spare for them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pgwire/connection.h"

namespace tidemark::postgres {

// Has the server end this session soon after we are gone, and limit its temporary files: to `most`
// bytes, unless a limit is set. Returns the limit. Throws RetryError, which says why the server
// should not be asked for windows.
std::uint64_t prepare_for_windows(Connection& sql, std::uint64_t most);

// Has the server stream any transaction of over 4 MB. Changes that it passes on while they are
// still in the processor's cache cost it a tenth less.
void decode_in_small_pieces(Connection& sql);

// How many windows the server should build at once, from 1 to `wanted`.
std::size_t spare_workers(Connection& sql, const std::string& slot, std::size_t wanted);

// Gives this session a temporary copy of `slot`, or of `earlier_copy` if that is still there and
// further on. Returns its name, or nothing if the server is short of slots.
std::optional<std::string> copy_slot(Connection& sql, const std::string& slot,
                                     const std::string& earlier_copy);

// Moves the slot's restart_lsn as near to `confirmed` as it can go, which frees WAL and spares the
// next reader decoding what lies between.
void advance_restart_lsn(Connection& sql, const std::string& slot, Lsn confirmed);

}  // namespace tidemark::postgres
