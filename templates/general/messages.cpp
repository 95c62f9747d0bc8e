#include "templates/general/messages.h"

namespace qrjit::templates::general {

void send(const Pointer& to, const Value& stride, const Value& tag, const Values& values) {
  const Values words = to_words(values);
  for (int i = 0; i < std::ssize(words); ++i) store_tagged(to + stride * i, {words[i], tag});
}

Values receive(const Value& listens, const Pointer& first, const Value& index, const Value& stride,
               const Value& tag, Type type, int count) {
  Kernel& k = first.kernel();
  const int words = size_bytes(type) / 4;
  const Pointer from = first + where(listens, index, 0);
  const Variables values(k, type, count);
  k.if_then(any_lane(listens), [&] {
    k.repeat([&] {
      Values late;
      for (int i = 0; i < count; ++i) {
        const auto word = [&](int number) {
          const Tagged heard = load_tagged(from + stride * (i * words + number));
          late.push_back(heard.tag != tag);
          return heard.value.to(integer_like(type));
        };
        const Value low = word(0);
        values.set(i, {(words == 1 ? low : (word(1) << 32) | (low & int64_t{0xffffffff})).bits_as(type)});
      }
      return any_lane(listens & reduce(late, std::bit_or<>()));
    });
  });
  return *values;
}

}  // namespace qrjit::templates::general
