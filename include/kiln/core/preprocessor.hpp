// Building pragmas and names in the preprocessor.
#pragma once

#define KILN_DETAIL_PRAGMA(text) _Pragma(#text)

// One token of eight, any of which may be empty.
#define KILN_DETAIL_JOIN(...) KILN_DETAIL_PASTE(__VA_ARGS__)
#define KILN_DETAIL_PASTE(a, b, c, d, e, f, g, h) a##b##c##d##e##f##g##h

// 1 if `flag` is a macro whose value is 1, and otherwise 0. Only then does a comma shift the arguments.
#define KILN_DETAIL_BIT(flag) KILN_DETAIL_SHIFTED(KILN_DETAIL_COMMA_IF_##flag 1, 0, )
#define KILN_DETAIL_COMMA_IF_1 ,
#define KILN_DETAIL_SHIFTED(...) KILN_DETAIL_SECOND(__VA_ARGS__)
#define KILN_DETAIL_SECOND(first, second, ...) second

// A hexadecimal digit for four such flags, the first of which is the highest bit.
#define KILN_DETAIL_HEX(w, x, y, z)                                                                                    \
  KILN_DETAIL_JOIN(KILN_DETAIL_HEX_, KILN_DETAIL_BIT(w), KILN_DETAIL_BIT(x), KILN_DETAIL_BIT(y), KILN_DETAIL_BIT(z), , \
                   , )
#define KILN_DETAIL_HEX_0000 0
#define KILN_DETAIL_HEX_0001 1
#define KILN_DETAIL_HEX_0010 2
#define KILN_DETAIL_HEX_0011 3
#define KILN_DETAIL_HEX_0100 4
#define KILN_DETAIL_HEX_0101 5
#define KILN_DETAIL_HEX_0110 6
#define KILN_DETAIL_HEX_0111 7
#define KILN_DETAIL_HEX_1000 8
#define KILN_DETAIL_HEX_1001 9
#define KILN_DETAIL_HEX_1010 a
#define KILN_DETAIL_HEX_1011 b
#define KILN_DETAIL_HEX_1100 c
#define KILN_DETAIL_HEX_1101 d
#define KILN_DETAIL_HEX_1110 e
#define KILN_DETAIL_HEX_1111 f
