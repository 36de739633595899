// Brings back the macros that the matching push_macros.hpp set aside.
KILN_DETAIL_FOREIGN_MACROS(KILN_DETAIL_POP_MACRO)
