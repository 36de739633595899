// Sets aside the macros of other people's headers that have the names of ordinary identifiers. Each public header
// includes this before anything else, and pop_macros.hpp last, which brings them back. So kiln, xsimd and the standard
// library never see them, and the program keeps them. Pairs nest, which is why neither file has `#pragma once`.
//
// A name that a standard header defines must not be listed: the program would lose it at the closing include.

// clang-format off
#define KILN_DETAIL_FOREIGN_MACROS(X) \
  X(min) X(max) X(near) X(far) X(small) X(hyper) X(pascal) X(cdecl) X(interface) X(IN) X(OUT) X(OPTIONAL) X(CONST) \
  X(VOID) X(ERROR) X(DELETE) X(ABSOLUTE) X(RELATIVE) X(OPAQUE) X(TRANSPARENT) X(DIFFERENCE) X(IGNORE) X(INFINITE) \
  X(Yield) X(slots) X(signals) X(emit) X(foreach) X(forever) X(abs) X(round) X(constrain) X(sq) X(bit) X(word) \
  X(radians) X(degrees) X(interrupts) X(F) X(PI) X(DEFAULT) X(INPUT) X(OUTPUT) X(HIGH) X(LOW) X(A0) X(A1) X(A2) X(A3) \
  X(B0) X(B1) X(B10) X(B11) X(SP) X(XL) X(XH) X(YL) X(YH) X(ZL) X(ZH) X(T0) X(T1) X(T2) X(R0) X(R1) X(R2) X(R3) X(I) \
  X(complex) X(imaginary) X(vector) X(pixel) X(border) X(box) X(clear) X(erase) X(move) X(refresh) X(scroll) \
  X(timeout) X(inch) X(instr) X(meta) X(lines) X(columns) X(tab) X(newline) X(buttons) X(OK) X(ERR) X(None) X(Bool) \
  X(Status) X(True) X(False) X(Success) X(Always) X(Above) X(Below) X(Opposite) X(Complex) X(Convex) X(Unsorted) \
  X(Expose) X(check) X(verify) X(require) X(ensure) X(nil) X(Nil) X(likely) X(unlikely) X(noinline) X(always_inline) \
  X(clamp) X(swap) X(round_up) X(round_down) X(current) X(barrier) X(MIN) X(MAX) X(BIT) X(accept) X(bind) X(close) \
  X(connect) X(read) X(write) X(select) X(send) X(length) X(error) X(warning) X(match) X(ncols) X(nrows) X(eval) \
  X(Copy) X(Move) X(Zero) X(New) X(Null) X(form) X(seed) X(sign)
// clang-format on

#define KILN_DETAIL_PRAGMA(text) _Pragma(#text)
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
#undef cdecl
#undef interface
#undef IN
#undef OUT
#undef OPTIONAL
#undef CONST
#undef VOID
#undef ERROR
#undef DELETE
#undef ABSOLUTE
#undef RELATIVE
#undef OPAQUE
#undef TRANSPARENT
#undef DIFFERENCE
#undef IGNORE
#undef INFINITE
#undef Yield

// Qt.
#undef slots
#undef signals
#undef emit
#undef foreach
#undef forever

// Arduino, and the registers and pins of its boards.
#undef abs
#undef round
#undef constrain
#undef sq
#undef bit
#undef word
#undef radians
#undef degrees
#undef interrupts
#undef F
#undef PI
#undef DEFAULT
#undef INPUT
#undef OUTPUT
#undef HIGH
#undef LOW
#undef A0
#undef A1
#undef A2
#undef A3
#undef B0
#undef B1
#undef B10
#undef B11
#undef SP
#undef XL
#undef XH
#undef YL
#undef YH
#undef ZL
#undef ZH
#undef T0
#undef T1
#undef T2
#undef R0
#undef R1
#undef R2
#undef R3

// complex.h and altivec.h.
#undef I
#undef complex
#undef imaginary
#undef vector
#undef pixel

// curses.h and term.h.
#undef border
#undef box
#undef clear
#undef erase
#undef move
#undef refresh
#undef scroll
#undef timeout
#undef inch
#undef instr
#undef meta
#undef lines
#undef columns
#undef tab
#undef newline
#undef buttons
#undef OK
#undef ERR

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
#undef Convex
#undef Unsorted
#undef Expose

// Apple's AssertMacros.h, Unreal Engine and Objective-C.
#undef check
#undef verify
#undef require
#undef ensure
#undef nil
#undef Nil

// The Linux kernel's helpers, which Zephyr, U-Boot and many drivers copy.
#undef likely
#undef unlikely
#undef noinline
#undef always_inline
#undef clamp
#undef swap
#undef round_up
#undef round_down
#undef current
#undef barrier
#undef MIN
#undef MAX
#undef BIT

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
#undef ncols
#undef nrows
#undef eval
#undef Copy
#undef Move
#undef Zero
#undef New
#undef Null
#undef form
#undef seed
#undef sign
