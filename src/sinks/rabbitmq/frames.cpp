#include "sinks/rabbitmq/frames.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/units.h"

namespace tidemark::rabbitmq {
namespace {

// A frame is a type, a channel and a size, its payload, and an end mark.
constexpr std::size_t kFrameHead = 7;
constexpr std::size_t kFrameOverhead = kFrameHead + 1;
// A content header has a class, a weight and the body's size before the properties.
constexpr std::size_t kContentHead = 12;

void append_big_endian(std::uint64_t number, unsigned bytes, std::string& out) {
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
}

std::uint32_t read_big_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char byte : bytes) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

// The library cannot say how much room it needs. False if that is more than `most`.
template <typename Encode>
bool append_encoded(std::size_t most, std::string& out, Encode encode) {
  const std::size_t start = out.size();
  for (std::size_t room = 512;; room = std::min(8 * room, most)) {
    out.resize(start + room);
    const int size = encode(amqp_bytes_t{room, out.data() + start});
    out.resize(start + std::max(size, 0));
    if (size >= 0 || room >= most) return size >= 0;
  }
}

[[noreturn]] void refuse_stranger() {
  throw PassingRefusal{"the server does not speak AMQP 0-9-1",
                       "use RabbitMQ's port 5672 with amqp://, or 5671 with amqps://"};
}

}  // namespace

amqp_bytes_t amqp_text(std::string_view text) {
  return {text.size(), const_cast<char*>(text.data())};
}

std::string_view text_of(amqp_bytes_t bytes) {
  return {static_cast<const char*>(bytes.bytes), bytes.len};
}

amqp_table_entry_t text_entry(std::string_view name, std::string_view text) {
  return {amqp_text(name), {.kind = AMQP_FIELD_KIND_UTF8, .value = {.bytes = amqp_text(text)}}};
}

void write_frame(std::uint8_t type, amqp_channel_t channel, std::string_view payload,
                 std::string& out) {
  out += static_cast<char>(type);
  append_big_endian(channel, 2, out);
  append_big_endian(payload.size(), 4, out);
  (out += payload) += static_cast<char>(AMQP_FRAME_END);
}

void write_method(amqp_method_number_t method, void* fields, std::string& out) {
  std::string payload;
  append_big_endian(method, 4, payload);
  ensure(
      append_encoded(kMiB, payload,
                     [&](amqp_bytes_t room) { return amqp_encode_method(method, fields, room); }),
      "a method fits in a frame");
  write_frame(AMQP_FRAME_METHOD, method >> 16U == AMQP_CONNECTION_CLASS ? 0 : kChannel, payload,
              out);
}

bool write_content(amqp_basic_properties_t& properties, std::string_view body,
                   std::size_t largest_frame, std::string& out) {
  const std::size_t largest_payload = largest_frame - kFrameOverhead;
  std::string header;
  append_big_endian(AMQP_BASIC_CLASS, 2, header);
  append_big_endian(0, 2, header);
  append_big_endian(body.size(), 8, header);
  if (!append_encoded(largest_payload - kContentHead, header, [&](amqp_bytes_t room) {
        return amqp_encode_properties(AMQP_BASIC_CLASS, &properties, room);
      }))
    return false;
  write_frame(AMQP_FRAME_HEADER, kChannel, header, out);
  for (std::size_t at = 0; at < body.size(); at += largest_payload)
    write_frame(AMQP_FRAME_BODY, kChannel, body.substr(at, largest_payload), out);
  return true;
}

FrameReader::FrameReader() { init_amqp_pool(&pool_, 4 * kKiB); }
FrameReader::~FrameReader() { empty_amqp_pool(&pool_); }

void FrameReader::feed(std::string_view bytes) {
  bytes_.erase(0, std::exchange(taken_, 0)) += bytes;
}

std::optional<Frame> FrameReader::next() {
  const std::string_view rest = std::string_view{bytes_}.substr(taken_);
  if (rest.size() < kFrameHead) return std::nullopt;
  const std::size_t size = read_big_endian(rest.substr(3, 4));
  if (rest[0] < AMQP_FRAME_METHOD || rest[0] > AMQP_FRAME_HEARTBEAT || size > kMiB)
    refuse_stranger();
  if (rest.size() < size + kFrameOverhead) return std::nullopt;
  if (rest[kFrameHead + size] != static_cast<char>(AMQP_FRAME_END)) refuse_stranger();
  taken_ += size + kFrameOverhead;
  const std::string_view payload = rest.substr(kFrameHead, size);
  recycle_amqp_pool(&pool_);
  Frame frame;
  void* decoded = nullptr;
  if (rest[0] == AMQP_FRAME_METHOD) {
    frame.method = read_big_endian(payload.substr(0, 4));
    if (size < 4 ||
        amqp_decode_method(frame.method, &pool_, amqp_text(payload.substr(4)), &decoded) < 0)
      refuse_stranger();
    frame.fields = decoded;
  } else if (rest[0] == AMQP_FRAME_HEADER) {
    if (size < kContentHead ||
        amqp_decode_properties(AMQP_BASIC_CLASS, &pool_, amqp_text(payload.substr(kContentHead)),
                               &decoded) < 0)
      refuse_stranger();
    const auto& properties = *static_cast<const amqp_basic_properties_t*>(decoded);
    frame.message_id =
        (properties._flags & AMQP_BASIC_MESSAGE_ID_FLAG) != 0 ? text_of(properties.message_id) : "";
  }
  return frame;
}

}  // namespace tidemark::rabbitmq
