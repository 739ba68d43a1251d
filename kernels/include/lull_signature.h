/* Turns a kernel's type into text at compile time. `lull build` finds that text in the compiler's
 * output, so it learns each kernel's real parameters without running any of the app's code.
 *
 *   "lull-signature 002:" and then, for each parameter, 'p' (pointer to), 'c' (to const) or 'v'
 * (value of), a kind, and a size in six digits. The kinds are u, i, f, b (bool), s (struct) and o
 * (other).
 */
#pragma once

#include <type_traits>
#include <utility>

namespace lull
{

template <typename T>
constexpr char kind_of()
{
    if constexpr (std::is_enum<T>::value)
        return kind_of<typename std::underlying_type<T>::type>();
    else if constexpr (std::is_same<T, bool>::value)
        return 'b';
    else if constexpr (std::is_integral<T>::value)
        return std::is_signed<T>::value ? 'i' : 'u';
    else if constexpr (std::is_floating_point<T>::value)
        return 'f';
    else
        return std::is_class<T>::value ? 's' : 'o';
}

template <unsigned parameters>
struct signature_text {
    char text[20 + 8 * parameters] = "lull-signature ";

    constexpr void put_number(unsigned at, unsigned digits, unsigned long number)
    {
        for (; digits > 0; number /= 10)
            text[at + --digits] = char('0' + number % 10);
    }

    template <typename Parameter>
    constexpr void put_parameter(unsigned at)
    {
        using T = typename std::remove_cv<typename std::remove_pointer<Parameter>::type>::type;

        text[at] = !std::is_pointer<Parameter>::value                                    ? 'v'
                   : std::is_const<typename std::remove_pointer<Parameter>::type>::value ? 'c'
                                                                                         : 'p';
        text[at + 1] = kind_of<T>();
        put_number(at + 2, 6,
                   sizeof(typename std::conditional<std::is_void<T>::value, char, T>::type));
    }
};

/* Whether a struct's member, or array, holds scalars like these. Where either is no scalar (and
 * `bytes` is then 0), there is nothing to say against it. */
template <typename Member>
constexpr bool holds(unsigned long bytes, bool is_real, bool must_be_unsigned)
{
    using T = typename std::remove_all_extents<Member>::type;

    return bytes == 0 || !std::is_arithmetic<T>::value ||
           (sizeof(T) == bytes && std::is_floating_point<T>::value == is_real &&
            !(must_be_unsigned && std::is_signed<T>::value));
}

/* The type at a place in a list, or char past its end. */
template <unsigned place, typename First = char, typename... Rest>
struct type_at : type_at<place - 1, Rest...> {
};

template <typename First, typename... Rest>
struct type_at<0, First, Rest...> {
    using type = First;
};

template <typename Kernel>
struct signature;

template <typename... Parameters>
struct signature<void (*)(Parameters...)> {
    using type = signature_text<sizeof...(Parameters)>;
    template <unsigned place>
    using pointee =
        typename std::remove_pointer<typename type_at<place, Parameters...>::type>::type;

    static constexpr type of_kernel(unsigned number)
    {
        type made;
        unsigned at = 11;

        made.put_number(15, 3, number);
        made.text[18] = ':';
        (made.template put_parameter<Parameters>(at += 8), ...);
        return (void)at, made;
    }
};

} // namespace lull
