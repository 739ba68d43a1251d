/* Turns a kernel's type into text at compile time. `lull build` finds that text in the compiler's
 * output, so it learns each kernel's real parameters without running any of the app's code.
 *
 *   "lull-signature 002:" and then, for each parameter, 'p' (pointer to), 'c' (to const) or 'v'
 * (value of), a kind, and a size in six digits. The kinds are u, i, f, b (bool), s (struct) and o
 * (other).
 *
 *   "lull-layout 00130:" is for a struct or a variable. Then come 'l' if it has members that were
 * not listed or else '-', its size and its alignment, and for each listed member its type as above
 * and its offset. These numbers are a blank and twelve digits.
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

template <unsigned size>
struct signature_text {
    char text[size] = {};

    /* Given a string as its initialiser, clang would fix its length at the first size it meets. */
    constexpr void put_mark(const char *mark)
    {
        for (unsigned i = 0; mark[i]; i++)
            text[i] = mark[i];
    }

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
    using type = signature_text<20 + 8 * sizeof...(Parameters)>;
    template <unsigned place>
    using parameter = typename type_at<place, Parameters...>::type;
    template <unsigned place>
    using pointee =
        typename std::remove_pointer<typename type_at<place, Parameters...>::type>::type;

    static constexpr type of_kernel(unsigned number)
    {
        type made;
        unsigned at = 11;

        made.put_mark("lull-signature ");
        made.put_number(15, 3, number);
        made.text[18] = ':';
        (made.template put_parameter<Parameters>(at += 8), ...);
        return (void)at, made;
    }
};

/* Lets a scalar, an array and a struct be treated alike. */
template <typename T>
struct holder {
    T lull_value;
};

template <typename T>
T by_value(T);

/* A member's type, without const, volatile or __restrict__. */
template <typename Member, typename T = std::remove_reference_t<Member>>
using plain =
    std::conditional_t<std::is_array<T>::value, T, decltype(lull::by_value(std::declval<T>()))>;

template <typename Member>
using pointee_of = std::remove_pointer_t<plain<Member>>;

template <typename Variable>
using element_of = std::remove_cv_t<std::remove_all_extents_t<Variable>>;

template <typename Member>
constexpr bool has_index(unsigned long index)
{
    return index < std::extent<std::remove_reference_t<Member>>::value;
}

/* In braces, it goes to the next number or pointer, however deep that lies. */
template <typename Unused>
struct any_scalar {
    template <typename T, typename = std::enable_if_t<std::is_scalar<T>::value>>
    operator T() const;
};

/* As a function's overloads, this test is always false for nvcc. */
template <typename Void, typename Whole, typename... Scalars>
struct has_room_for : std::false_type {
};

template <typename Whole, typename... Scalars>
struct has_room_for<std::void_t<decltype(Whole{std::declval<Scalars>()...})>, Whole, Scalars...>
    : std::true_type {
};

template <typename Whole, typename... Parts>
constexpr auto layout_of(unsigned number, const unsigned long (&offsets)[sizeof...(Parts) + 1])
{
    signature_text<46 + 21 * sizeof...(Parts)> made;
    unsigned at = 24;

    made.put_mark("lull-layout ");
    made.put_number(12, 5, number);
    made.text[17] = ':';
    made.text[18] =
        has_room_for<void, Whole, any_scalar<Parts>..., any_scalar<void>>::value ? 'l' : '-';
    made.text[19] = made.text[32] = ' ';
    made.put_number(20, 12, sizeof(Whole));
    made.put_number(33, 12, alignof(Whole));
    (made.template put_parameter<plain<Parts>>(at += 21), ...);
    for (unsigned i = 0; i != sizeof...(Parts); i++) {
        made.text[53 + 21 * i] = ' ';
        made.put_number(54 + 21 * i, 12, offsets[i]);
    }
    return (void)at, made;
}

} // namespace lull
