// AMQP 0-9-1's frames. The library encodes and decodes what is in them. Its own sockets are not
// used, since a write to a broker that has stopped reading could never be cancelled.
#pragma once

#include <amqp.h>
#include <amqp_framing.h>

#include <optional>
#include <string>
#include <string_view>

namespace tidemark::rabbitmq {

// The only channel in use, besides the connection's own channel 0.
inline constexpr amqp_channel_t kChannel = 1;

// Both return views of their argument, without copying.
amqp_bytes_t amqp_text(std::string_view text);
std::string_view text_of(amqp_bytes_t bytes);
amqp_table_entry_t text_entry(std::string_view name, std::string_view text);

void write_frame(std::uint8_t type, amqp_channel_t channel, std::string_view payload,
                 std::string& out);
// `fields` is the library's struct for that method.
void write_method(amqp_method_number_t method, void* fields, std::string& out);
// What follows a publish. False if the properties do not fit in one frame.
bool write_content(amqp_basic_properties_t& properties, std::string_view body,
                   std::size_t largest_frame, std::string& out);

struct Frame {
  // Zero for a frame that is no method.
  amqp_method_number_t method = 0;
  const void* fields = nullptr;
  // For the header of a message that is returned.
  std::optional<std::string_view> message_id;

  template <typename Fields>
  [[nodiscard]] const Fields& as() const {
    return *static_cast<const Fields*>(fields);
  }
};

class FrameReader {
 public:
  FrameReader();
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;
  ~FrameReader();

  void feed(std::string_view bytes);
  // The next whole frame, valid until feed() or next() is called again. Throws PassingRefusal for
  // what is not AMQP 0-9-1.
  std::optional<Frame> next();

 private:
  std::string bytes_;
  std::size_t taken_ = 0;
  amqp_pool_t pool_{};
};

}  // namespace tidemark::rabbitmq
