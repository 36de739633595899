// Sets aside the macros of other people's headers that have the names of ordinary identifiers. Each public header
// includes this before anything else, and pop_macros.hpp last, which brings them back. So kiln, xsimd and the standard
// library never see them, and the program keeps them. Pairs nest, which is why neither file has `#pragma once`.
//
// A name that a standard header leaves defined must not be listed: the program would lose it at the closing include.

#include <kiln/core/preprocessor.hpp>

// The same goes for three warnings that the program may have asked for. kiln indexes with signed numbers throughout,
// and any of its local names may shadow one of the program's globals.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#if defined(__clang__) && __FINITE_MATH_ONLY__  // kiln names infinity and NaN only for inputs that this flag rules out.
#pragma GCC diagnostic ignored "-Wunknown-warning-option"
#pragma GCC diagnostic ignored "-Wnan-infinity-disabled"
#endif

// A macro cannot hold an #undef, so each name stands here and again below.
// clang-format off
#define KILN_DETAIL_FOREIGN_MACROS(_) \
  _(min) _(max) _(near) _(far) _(small) _(hyper) _(pascal) _(interface) _(IN) _(OUT) _(Size) _(Yield) _(slots) \
  _(signals) _(emit) _(foreach) _(forever) _(abs) _(round) _(constrain) _(sq) _(bit) _(bit_is_set) _(word) _(byte) \
  _(radians) _(degrees) _(input) _(output) _(PI) _(A0) _(A1) _(A2) _(B0) _(B1) _(M0) _(M1) _(M2) _(M3) _(MR) _(NR) \
  _(T0) _(T1) _(T2) _(A) _(B) _(C) _(D) _(E) _(F) _(G) _(H) _(I) _(J) _(K) _(L) _(M) _(N) _(O) _(P) _(Q) _(R) _(S) \
  _(T) _(U) _(V) _(W) _(X) _(Y) _(Z) _(real) _(integer) _(index) _(pi) _(complex) _(sqrt) _(exp) _(log) _(log1p) \
  _(log2) _(pow) _(sin) _(cos) _(tanh) _(erf) _(floor) _(ceil) _(trunc) _(fma) _(hypot) _(isnan) _(isinf) _(vector) \
  _(pixel) _(direct) _(border) _(box) _(clear) _(erase) _(move) _(refresh) _(scroll) _(timeout) _(lines) _(columns) \
  _(tab) _(bell) _(None) _(Bool) _(Status) _(True) _(False) _(Success) _(Always) _(Above) _(Below) _(Opposite) \
  _(Complex) _(Mask) _(Picture) _(Window) _(check) _(verify) _(require) _(ensure) _(nil) _(likely) _(unlikely) \
  _(noinline) _(always_inline) _(fallthrough) _(noreturn) _(clamp) _(swap) _(round_up) _(round_down) _(current) \
  _(barrier) _(bytes) _(flags) _(accept) _(bind) _(close) _(connect) _(read) _(write) _(select) _(send) _(length) \
  _(error) _(warning) _(match) _(eval) _(apply) _(visit) _(ref) _(form) _(seed) _(sign) _(beta) _(gamma) _(Copy) \
  _(Move) _(Zero)
// clang-format on

#define KILN_DETAIL_PUSH_MACRO(name) KILN_DETAIL_PRAGMA(push_macro(#name))
#define KILN_DETAIL_POP_MACRO(name) KILN_DETAIL_PRAGMA(pop_macro(#name))
KILN_DETAIL_FOREIGN_MACROS(KILN_DETAIL_PUSH_MACRO)

// windows.h and its companions.
#undef min
#undef max
#undef near
#undef far
#undef small
#undef hyper
#undef pascal
#undef interface
#undef IN
#undef OUT
#undef Size
#undef Yield

// Qt.
#undef slots
#undef signals
#undef emit
#undef foreach
#undef forever

// Arduino, and the registers, flags and pins of microcontrollers.
#undef abs
#undef round
#undef constrain
#undef sq
#undef bit
#undef bit_is_set
#undef word
#undef byte
#undef radians
#undef degrees
#undef input
#undef output
#undef PI
#undef A0
#undef A1
#undef A2
#undef B0
#undef B1
#undef M0
#undef M1
#undef M2
#undef M3
#undef MR
#undef NR
#undef T0
#undef T1
#undef T2

// complex.h's I, Arduino's F, the MSP430's C, N, V and Z, and the sizes of many a numerical program.
#undef A
#undef B
#undef C
#undef D
#undef E
#undef F
#undef G
#undef H
#undef I
#undef J
#undef K
#undef L
#undef M
#undef N
#undef O
#undef P
#undef Q
#undef R
#undef S
#undef T
#undef U
#undef V
#undef W
#undef X
#undef Y
#undef Z
#undef real
#undef integer
#undef index
#undef pi

// complex.h, tgmath.h, altivec.h and sys/dir.h.
#undef complex
#undef sqrt
#undef exp
#undef log
#undef log1p
#undef log2
#undef pow
#undef sin
#undef cos
#undef tanh
#undef erf
#undef floor
#undef ceil
#undef trunc
#undef fma
#undef hypot
#undef isnan
#undef isinf
#undef vector
#undef pixel
#undef direct

// curses.h and term.h.
#undef border
#undef box
#undef clear
#undef erase
#undef move
#undef refresh
#undef scroll
#undef timeout
#undef lines
#undef columns
#undef tab
#undef bell

// X11.
#undef None
#undef Bool
#undef Status
#undef True
#undef False
#undef Success
#undef Always
#undef Above
#undef Below
#undef Opposite
#undef Complex
#undef Mask
#undef Picture
#undef Window

// Apple's AssertMacros.h, Unreal Engine and Objective-C.
#undef check
#undef verify
#undef require
#undef ensure
#undef nil

// The Linux kernel's helpers, which Zephyr, U-Boot and many drivers copy.
#undef likely
#undef unlikely
#undef noinline
#undef always_inline
#undef fallthrough
#undef noreturn
#undef clamp
#undef swap
#undef round_up
#undef round_down
#undef current
#undef barrier
#undef bytes
#undef flags

// The sockets of lwIP.
#undef accept
#undef bind
#undef close
#undef connect
#undef read
#undef write
#undef select
#undef send

// R, Perl and Numerical Recipes.
#undef length
#undef error
#undef warning
#undef match
#undef eval
#undef apply
#undef visit
#undef ref
#undef form
#undef seed
#undef sign
#undef beta
#undef gamma
#undef Copy
#undef Move
#undef Zero
