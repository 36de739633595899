/* Fits the images AN385, AN386 and AN547. The first memory stands for flash. There is no heap. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(reset)

SECTIONS {
  .text : {
    LONG(stack_top)
    KEEP(*(.vectors))
    *(.text*)
  } > flash
  .rodata : { *(.rodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .init_array : { KEEP(*(.init_array*)) } > flash
  ASSERT(SIZEOF(.init_array) == 0, "the start-up code runs no constructors")

  /* First in memory, so that an overflow faults. */
  .stack (NOLOAD) : {
    stack_bottom = .;
    . += 16K;
    stack_top = .;
  } > ram
  .data : ALIGN(4) {
    data_begin = .;
    *(.data*)
    . = ALIGN(4);
    data_end = .;
  } > ram AT > flash
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : ALIGN(4) {
    bss_begin = .;
    *(.bss* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > ram
}
