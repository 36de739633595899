// Brings back the macros and warnings that the matching push_macros.hpp set aside.
KILN_DETAIL_FOREIGN_MACROS(KILN_DETAIL_POP_MACRO)
#pragma GCC diagnostic pop
