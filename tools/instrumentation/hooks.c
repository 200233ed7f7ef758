/* Linked into every program of a build with a sanitizer or coverage, and into no other. */

/* NOLINTBEGIN: the linker and the sanitizers choose these names. */

/* A report must not look like the exit status 1 that tests expect of bad input. */
#define COMMON_OPTIONS "exitcode=99:halt_on_error=1:allocator_may_return_null=1"

/* LLVM's allocators poison memory in their headers and reuse it in the uninstrumented library. */
const char* __asan_default_options(void) { return COMMON_OPTIONS ":allow_user_poisoning=0"; }
const char* __ubsan_default_options(void) { return COMMON_OPTIONS ":print_stacktrace=1"; }
/* hlocc exits without joining a thread that prepared a code generator which it did not need. */
const char* __tsan_default_options(void) {
  return COMMON_OPTIONS ":atexit_sleep_ms=0:report_thread_leaks=0";
}

/* hlocc and its children exit without running the handlers that would save counts or find leaks. */
__attribute__((weak)) int __llvm_profile_write_file(void);
__attribute__((weak)) void __lsan_do_leak_check(void);
_Noreturn void __real__exit(int status);

_Noreturn void __wrap__exit(int status) {
  if (__llvm_profile_write_file) __llvm_profile_write_file();
  __real__exit(status);
}

_Noreturn void __wrap__Exit(int status) {
  if (__lsan_do_leak_check && status == 0) __lsan_do_leak_check();
  __wrap__exit(status);
}

/* NOLINTEND */
