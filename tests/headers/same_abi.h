/* Compile-time comparison of our declarations, in namespace `ours`, with a vendor's. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

/* Ours spell an enum as int, and a handle or a device address as void *. */
template <typename Ours, typename Theirs> constexpr bool same_abi();

/* Specialised for each pair of structs whose fields are compared. */
template <typename Ours, typename Theirs> constexpr bool IS_SAME_STRUCT = false;

template <typename Ours, typename Theirs> constexpr bool same_pointee() {
  return std::is_void_v<Ours> || same_abi<std::remove_const_t<Ours>, std::remove_const_t<Theirs>>();
}

template <typename Ours, typename Theirs> constexpr bool same_abi() {
  if constexpr (std::is_void_v<Ours> || std::is_void_v<Theirs>)
    return std::is_same_v<Ours, Theirs>;
  else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return same_pointee<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  else if constexpr (std::is_same_v<Ours, void *> || std::is_same_v<Ours, const void *>)
    return std::is_same_v<Theirs, unsigned long long>;
  else if constexpr (std::is_enum_v<Theirs>)
    return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
  else if constexpr (std::is_integral_v<Ours> && std::is_integral_v<Theirs>)
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs>;
  else
    return std::is_same_v<Ours, Theirs> || IS_SAME_STRUCT<Ours, Theirs>;
}

template <typename Result, typename... Parameters, typename TheirResult, typename... TheirParameters>
constexpr bool same_signature(Result (*)(Parameters...), TheirResult (*)(TheirParameters...)) {
  if constexpr (sizeof...(Parameters) != sizeof...(TheirParameters))
    return false;
  else
    return same_abi<Result, TheirResult>() && (same_abi<Parameters, TheirParameters>() && ...);
}

#define SPELLING(name) #name
#define EXPANDED_SPELLING(name) SPELLING(name)

/* A name that the header turns into another would make dlsym find something else than was compared. */
#define CHECK_CALL(symbol, ...) CHECK_SPELLED_CALL(#symbol, symbol, __VA_ARGS__)
#define CHECK_CUDA_CALL(name, cuda, hip, ...) CHECK_SPELLED_CALL(#cuda, cuda, __VA_ARGS__)
#define CHECK_HIP_CALL(name, cuda, hip, ...) CHECK_SPELLED_CALL(#hip, hip, __VA_ARGS__)
#define CHECK_SPELLED_CALL(spelling, symbol, Result, ...)                                                    \
  static_assert(sizeof spelling == sizeof EXPANDED_SPELLING(symbol), "the symbol of " spelling);             \
  static_assert(same_signature((Result(*)(__VA_ARGS__)) nullptr, (decltype(&symbol))nullptr),                \
                "the signature of " spelling);

#define CHECK_CONSTANT(name, value) static_assert((name) == (value), "the value of " #name);
#define CHECK_CUDA_CONSTANT(name, cuda, hip, value) static_assert((cuda) == (value), "the value of " #cuda);
#define CHECK_HIP_CONSTANT(name, cuda, hip, value) static_assert((hip) == (value), "the value of " #hip);

#define CHECK_STRUCT(Ours, Theirs)                                                                           \
  template <> constexpr bool IS_SAME_STRUCT<Ours, Theirs> = true;                                            \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs), "the size of " #Ours);

#define TYPE_OF(Struct, field) std::remove_reference_t<decltype(((Struct *)nullptr)->field)>
#define CHECK_FIELD(Ours, field, Theirs, their_field)                                                        \
  static_assert(offsetof(Ours, field) == offsetof(Theirs, their_field) &&                                    \
                    same_abi<TYPE_OF(Ours, field), TYPE_OF(Theirs, their_field)>(),                          \
                "the layout of " #Ours "." #field);
