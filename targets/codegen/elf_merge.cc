// This is what `ld -r` does, for objects of a known and simple form: sections of the same name are
// laid end to end, and symbols and relocations move with them. No relocation is applied, so nothing
// here depends on the instruction set. A real linker in the process would bring every LLVM back
// end, and slow each start of hlocc by more than a small module takes to compile.
//
// 32-bit Arm keeps a relocation's addend among the bits of its instruction, and ties each unwind
// table to one section of code. So there each section stays one of its own, as ELF allows.
#include "targets/codegen/elf_merge.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <llvm/BinaryFormat/ELF.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "lib/support/math.h"
#include "lib/support/status.h"

namespace hlocc {
namespace {

namespace elf = llvm::ELF;

constexpr uint8_t kVisibilityMask = 3;
constexpr std::string_view kStackNote = ".note.GNU-stack";

struct Elf32 {
  using Header = elf::Elf32_Ehdr;
  using SectionHeader = elf::Elf32_Shdr;
  using SymbolEntry = elf::Elf32_Sym;
  using Rel = elf::Elf32_Rel;
  using Rela = elf::Elf32_Rela;
  using Size = uint32_t;
};

struct Elf64 {
  using Header = elf::Elf64_Ehdr;
  using SectionHeader = elf::Elf64_Shdr;
  using SymbolEntry = elf::Elf64_Sym;
  using Rel = elf::Elf64_Rel;
  using Rela = elf::Elf64_Rela;
  using Size = uint64_t;
};

template <typename T>
std::vector<T> ReadArray(std::string_view bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes.substr(0, values.size() * sizeof(T)),
                    reinterpret_cast<char*>(values.data()));
  return values;
}

template <typename T>
std::string_view BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename Elf>
class InputObject {
 public:
  explicit InputObject(std::string_view bytes) : bytes_(bytes) {
    std::memcpy(&header, bytes.data(), sizeof(header));
    sections = ReadArray<typename Elf::SectionHeader>(
        bytes.substr(header.e_shoff, header.e_shnum * sizeof(typename Elf::SectionHeader)));
  }

  std::string_view Contents(const typename Elf::SectionHeader& section) const {
    if (section.sh_type == elf::SHT_NOBITS) return {};
    return bytes_.substr(section.sh_offset, section.sh_size);
  }
  std::string_view String(int table, uint32_t offset) const {
    return bytes_.data() + sections[table].sh_offset + offset;
  }

  Elf::Header header;
  std::vector<typename Elf::SectionHeader> sections;

 private:
  std::string_view bytes_;
};

template <typename Elf>
class Merger {
  using SectionHeader = Elf::SectionHeader;
  using SymbolEntry = Elf::SymbolEntry;
  using Size = Elf::Size;

  // Where an input section has gone.
  struct Place {
    uint16_t section = 0;
    Size offset = 0;
  };

  struct Section {
    std::string name;
    SectionHeader header = {};
    std::vector<std::pair<Size, std::string_view>> pieces;  // Each at its offset.
    std::vector<typename Elf::Rel> rel;
    std::vector<typename Elf::Rela> rela;
    uint32_t symbol = 0;
  };

  struct Symbol {
    std::string_view name;
    SymbolEntry entry = {};
  };

 public:
  explicit Merger(bool marks_stack) : marks_stack_(marks_stack) {
    // Without a file symbol, a linker records the path of the object in its output.
    symbols_.push_back({"<hlocc>", NewEntry(elf::STB_LOCAL, elf::STT_FILE, {elf::SHN_ABS})});
  }

  void AddObject(const InputObject<Elf>& object) {
    header_ = object.header;
    std::vector<Place> places(object.sections.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const SectionHeader& section = object.sections[i];
      HLOCC_CHECK(section.sh_type != elf::SHT_GROUP);
      const std::string_view name = object.String(object.header.e_shstrndx, section.sh_name);
      if (!Contains(kTables, section.sh_type) && (marks_stack_ || name != kStackNote))
        places[i] = Append(name, section, object.Contents(section));
    }
    const auto table = std::ranges::find(object.sections, elf::SHT_SYMTAB, &SectionHeader::sh_type);
    const auto entries = ReadArray<SymbolEntry>(object.Contents(*table));
    std::vector<uint32_t> symbols;
    for (const SymbolEntry& entry : entries) {
      symbols.push_back(MoveSymbol({object.String(table->sh_link, entry.st_name), entry}, places));
    }
    for (size_t i = 0; i < places.size(); ++i) {
      const SectionHeader& section = object.sections[i];
      if (section.sh_flags & elf::SHF_LINK_ORDER)
        sections_[places[i].section].header.sh_link = places[section.sh_link].section;
      if (section.sh_type != elf::SHT_REL && section.sh_type != elf::SHT_RELA) continue;
      const Place target = places[section.sh_info];
      auto move_into = [&]<typename Relocation>(std::vector<Relocation>& moved) {
        for (Relocation relocation : ReadArray<Relocation>(object.Contents(section))) {
          const SymbolEntry& entry = entries[relocation.getSymbol()];
          const Size shift =
              entry.getType() == elf::STT_SECTION ? places[entry.st_shndx].offset : 0;
          if constexpr (requires { relocation.r_addend; }) {
            relocation.r_addend += shift;
          } else {
            HLOCC_CHECK(shift == 0);
          }
          relocation.r_offset += target.offset;
          relocation.setSymbol(symbols[relocation.getSymbol()]);
          moved.push_back(relocation);
        }
      };
      Section& moved = sections_[target.section];
      section.sh_type == elf::SHT_REL ? move_into(moved.rel) : move_into(moved.rela);
    }
  }

  void AddData(const DataBlock& block) {
    if (!globals_.contains(block.symbol)) return;  // Nothing reads it.
    const Place place = Append(".rodata.constants",
                               {.sh_type = elf::SHT_PROGBITS,
                                .sh_flags = elf::SHF_ALLOC,
                                .sh_size = static_cast<Size>(block.bytes.size()),
                                .sh_addralign = kDataAlignment},
                               block.bytes);
    SymbolEntry entry = NewEntry(elf::STB_GLOBAL, elf::STT_OBJECT, place);
    entry.st_size = block.bytes.size();
    entry.st_other = elf::STV_HIDDEN;
    AddGlobal({block.symbol, entry});
  }

  std::string Write() {
    const uint32_t strings_index = sections_.size();
    const uint32_t symbols_index = strings_index + 1;
    std::string strings(1, '\0');
    auto intern = [&](std::string_view text) -> uint32_t {
      strings.append(text).push_back('\0');
      return strings.size() - text.size() - 1;
    };

    const uint32_t local_count = PutLocalSymbolsFirst();
    std::vector<SymbolEntry> entries;
    absl::flat_hash_set<std::string_view> local_names;
    for (const Symbol& symbol : symbols_) {
      entries.push_back(symbol.entry);
      if (symbol.name.empty()) continue;
      // Each part numbers its local labels from zero, and the JIT's linker goes by name.
      const bool is_local = entries.size() <= local_count;
      entries.back().st_name = is_local && !local_names.insert(symbol.name).second
                                   ? intern(Format("{}.{}", symbol.name, entries.size()))
                                   : intern(symbol.name);
    }
    AddTable(".strtab", {.sh_type = elf::SHT_STRTAB}, {});
    AddTable(".symtab",
             {.sh_type = elf::SHT_SYMTAB,
              .sh_link = strings_index,
              .sh_info = local_count,
              .sh_entsize = sizeof(SymbolEntry)},
             BytesOf(entries));
    for (uint32_t i = 0; i < strings_index; ++i) {
      auto add = [&](const char* prefix, uint32_t type, const auto& relocations) {
        if (relocations.empty()) return;
        AddTable(prefix + sections_[i].name,
                 {.sh_type = type,
                  .sh_flags = elf::SHF_INFO_LINK,
                  .sh_link = symbols_index,
                  .sh_info = i,
                  .sh_entsize = sizeof(relocations[0])},
                 BytesOf(relocations));
      };
      add(".rel", elf::SHT_REL, sections_[i].rel);
      add(".rela", elf::SHT_RELA, sections_[i].rela);
    }
    HLOCC_CHECK(sections_.size() < elf::SHN_LORESERVE);
    for (Section& section : std::span(sections_).subspan(1)) {
      section.header.sh_name = intern(section.name);
    }
    sections_[strings_index].pieces = {{0, strings}};
    sections_[strings_index].header.sh_size = strings.size();
    header_.e_shstrndx = strings_index;
    return WriteSections();
  }

 private:
  // The types of section that are rebuilt rather than copied.
  static constexpr uint32_t kTables[] = {elf::SHT_NULL, elf::SHT_SYMTAB, elf::SHT_STRTAB,
                                         elf::SHT_REL, elf::SHT_RELA};
  // These describe a whole object. All inputs say the same of the machine and the ABI, and the
  // output says it once.
  static constexpr std::string_view kDescriptions[] = {".note.gnu.property", kStackNote,
                                                       ".ARM.attributes", ".riscv.attributes"};

  static SymbolEntry NewEntry(uint8_t binding, uint8_t type, Place place) {
    SymbolEntry entry = {};
    entry.st_shndx = place.section;
    entry.st_value = place.offset;
    entry.setBindingAndType(binding, type);
    return entry;
  }

  Place Append(std::string_view name, const SectionHeader& header, std::string_view bytes) {
    const bool is_description = Contains(kDescriptions, name);
    const bool stays_apart = header_.e_machine == elf::EM_ARM && !is_description;
    const uint16_t index =
        stays_apart ? sections_.size()
                    : std::ranges::find(sections_, name, &Section::name) - sections_.begin();
    if (index == sections_.size()) {
      sections_.push_back({.name = std::string(name), .header = header});
      sections_.back().header.sh_size = 0;
      sections_.back().symbol = symbols_.size();
      symbols_.push_back({"", NewEntry(elf::STB_LOCAL, elf::STT_SECTION, {index})});
    }
    Section& section = sections_[index];
    if (is_description && !section.pieces.empty()) return {index, 0};
    const Size alignment = std::max<Size>(header.sh_addralign, 1);
    const Size offset = RoundUp(section.header.sh_size, alignment);
    // Unwind records follow each other without a gap, whose zeros would end the table.
    HLOCC_CHECK(name != ".eh_frame" || offset == section.header.sh_size);
    section.pieces.emplace_back(offset, bytes);
    section.header.sh_size = offset + header.sh_size;
    section.header.sh_addralign = std::max(section.header.sh_addralign, alignment);
    return {index, offset};
  }

  void AddTable(std::string name, SectionHeader header, std::string_view bytes) {
    header.sh_size = bytes.size();
    header.sh_addralign = header.sh_entsize == 0 ? 1 : sizeof(Size);
    sections_.push_back({std::move(name), header, {{0, bytes}}});
  }

  // Returns the symbol's index in the output.
  uint32_t MoveSymbol(Symbol symbol, const std::vector<Place>& places) {
    SymbolEntry& entry = symbol.entry;
    const bool local = entry.getBinding() == elf::STB_LOCAL;
    if (entry.st_shndx == elf::SHN_UNDEF) return local ? 0 : AddGlobal(symbol);
    if (entry.getType() == elf::STT_FILE) return 0;
    const Place place = places.at(entry.st_shndx);
    if (entry.getType() == elf::STT_SECTION) return sections_[place.section].symbol;
    entry.st_shndx = place.section;
    entry.st_value += place.offset;
    if (!local) return AddGlobal(symbol);
    symbols_.push_back(symbol);
    return symbols_.size() - 1;
  }

  uint32_t AddGlobal(const Symbol& symbol) {
    const auto [slot, is_new] = globals_.try_emplace(symbol.name, symbols_.size());
    if (is_new) {
      symbols_.push_back(symbol);
    } else if (symbol.entry.st_shndx != elf::SHN_UNDEF) {
      HLOCC_CHECK(symbols_[slot->second].entry.st_shndx == elf::SHN_UNDEF);
      symbols_[slot->second] = symbol;
    }
    return slot->second;
  }

  // As ELF requires. Returns how many there are, counting those that were hidden.
  uint32_t PutLocalSymbolsFirst() {
    for (auto& [name, entry] : symbols_) {
      if ((entry.st_other & kVisibilityMask) == elf::STV_HIDDEN &&
          entry.st_shndx != elf::SHN_UNDEF) {
        entry.setBinding(elf::STB_LOCAL);
        entry.st_other &= ~kVisibilityMask;
      }
    }
    auto is_local = [](const Symbol& symbol) {
      return symbol.entry.getBinding() == elf::STB_LOCAL;
    };
    const uint32_t local_count = std::ranges::count_if(symbols_, is_local);
    std::vector<uint32_t> moved_to;
    std::vector<Symbol> moved(symbols_.size());
    uint32_t next_local = 0, next_global = local_count;
    for (const Symbol& symbol : symbols_) {
      moved_to.push_back(is_local(symbol) ? next_local++ : next_global++);
      moved[moved_to.back()] = symbol;
    }
    symbols_ = std::move(moved);
    for (Section& section : sections_) {
      for (auto& relocation : section.rel) relocation.setSymbol(moved_to[relocation.getSymbol()]);
      for (auto& relocation : section.rela) relocation.setSymbol(moved_to[relocation.getSymbol()]);
    }
    return local_count;
  }

  std::string WriteSections() {
    uint64_t end = sizeof(header_);
    std::vector<SectionHeader> headers(1);
    for (Section& section : std::span(sections_).subspan(1)) {
      SectionHeader& header = section.header;
      header.sh_offset = RoundUp(end, header.sh_addralign);
      if (header.sh_type != elf::SHT_NOBITS) end = header.sh_offset + header.sh_size;
      headers.push_back(header);
    }
    header_.e_shoff = RoundUp(end, 8);
    header_.e_shnum = headers.size();

    std::string out;
    out.reserve(header_.e_shoff + BytesOf(headers).size());
    auto write_at = [&](uint64_t offset, std::string_view bytes) {
      if (bytes.empty()) return;
      out.resize(offset);
      out.append(bytes);
    };
    write_at(0, {reinterpret_cast<const char*>(&header_), sizeof(header_)});
    for (const Section& section : sections_) {
      for (auto [offset, bytes] : section.pieces)
        write_at(section.header.sh_offset + offset, bytes);
    }
    write_at(header_.e_shoff, BytesOf(headers));
    return out;
  }

  bool marks_stack_;
  Elf::Header header_ = {};
  std::vector<Section> sections_ = std::vector<Section>(1);  // Index 0 means none, in both.
  std::vector<Symbol> symbols_ = std::vector<Symbol>(1);
  absl::flat_hash_map<std::string_view, uint32_t> globals_;
};

template <typename Elf>
std::string Merge(std::span<const std::string_view> objects, std::span<const DataBlock> data,
                  bool marks_stack) {
  Merger<Elf> merger(marks_stack);
  for (std::string_view object : objects) merger.AddObject(InputObject<Elf>(object));
  for (const DataBlock& block : data) merger.AddData(block);
  return merger.Write();
}

}  // namespace

std::string MergeElfObjects(std::span<const std::string_view> objects,
                            std::span<const DataBlock> data, bool marks_stack) {
  const bool is_32_bit = objects[0][elf::EI_CLASS] == elf::ELFCLASS32;
  return is_32_bit ? Merge<Elf32>(objects, data, marks_stack)
                   : Merge<Elf64>(objects, data, marks_stack);
}

}  // namespace hlocc
