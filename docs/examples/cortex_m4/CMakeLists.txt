# Firmware for an STM32F405. To build it and run it under an emulator:
#
#   cmake -B build --toolchain $PWD/cortex_m4.cmake && cmake --build build
#   qemu-system-arm -M netduinoplus2 -display none -semihosting -kernel build/firmware
cmake_minimum_required(VERSION 3.22)
project(attitude_firmware C)

find_package(hlocc REQUIRED)
# The processor and the ABI follow the C compiler's flags.
hlocc_add_library(attitude SOURCES attitude.mlir OPTIONS -Os)

add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE attitude)
# The linker is given only 64 KiB of the flash and 16 KiB of the RAM, with 4 KiB of that for the
# stack. Output and the exit status go to the debugger.
target_link_options(firmware PRIVATE --oslib=semihost --crt0=semihost -DPICOLIBC_INTEGER_PRINTF_SCANF
  LINKER:--defsym=__flash=0x08000000,--defsym=__flash_size=64K
  LINKER:--defsym=__ram=0x20000000,--defsym=__ram_size=16K,--defsym=__stack_size=4K
  LINKER:--print-memory-usage)
