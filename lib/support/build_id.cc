#include "lib/support/build_id.h"

#include <link.h>

#include <span>

#include "lib/support/math.h"
#include "lib/support/status.h"

namespace hlocc {
namespace {

// Returns 1, which ends the search, at the object that holds this function.
int Visit(dl_phdr_info* object, size_t, void* id) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&Visit) - object->dlpi_addr;
  if (std::ranges::none_of(segments, [&](auto& s) { return here - s.p_vaddr < s.p_memsz; }))
    return 0;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = reinterpret_cast<const uint8_t*>(object->dlpi_addr + segment.p_vaddr);
    for (const uint8_t* at = notes; at < notes + segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(at);
      const auto alignment = static_cast<int64_t>(segment.p_align);
      const uint8_t* value = at + RoundUp(sizeof note + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID)
        *static_cast<std::string*>(id) =
            Format("{:02x}", fmt::join(std::span(value, note.n_descsz), ""));
      at = value + RoundUp(note.n_descsz, alignment);
    }
  }
  return 1;
}

}  // namespace

std::string BuildId() {
  std::string id;
  dl_iterate_phdr(Visit, &id);
  return id;
}

}  // namespace hlocc
