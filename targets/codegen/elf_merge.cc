// This is what `ld -r` does, for objects of a known and simple form: sections of the same name are
// laid end to end, and symbols and relocations move with them. No relocation is applied, so nothing
// here depends on the processor. A real linker in the process would bring every LLVM back end, and
// slow each start of hlocc by more than a small module takes to compile.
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

class InputObject {
 public:
  explicit InputObject(std::string_view bytes) : bytes_(bytes) {
    std::memcpy(&header, bytes.data(), sizeof(header));
    sections = ReadArray<elf::Elf64_Shdr>(
        bytes.substr(header.e_shoff, header.e_shnum * sizeof(elf::Elf64_Shdr)));
  }

  std::string_view Contents(const elf::Elf64_Shdr& section) const {
    if (section.sh_type == elf::SHT_NOBITS) return {};
    return bytes_.substr(section.sh_offset, section.sh_size);
  }
  std::string_view String(int table, uint32_t offset) const {
    return bytes_.data() + sections[table].sh_offset + offset;
  }

  elf::Elf64_Ehdr header;
  std::vector<elf::Elf64_Shdr> sections;

 private:
  std::string_view bytes_;
};

// Where an input section has gone.
struct Place {
  uint16_t section = 0;
  uint64_t offset = 0;
};

struct Section {
  std::string name;
  elf::Elf64_Shdr header = {};
  std::vector<std::pair<uint64_t, std::string_view>> pieces;  // Each at its offset.
  std::vector<elf::Elf64_Rela> relocations;
  uint32_t symbol = 0;
};

struct Symbol {
  std::string_view name;
  elf::Elf64_Sym entry = {};
};

elf::Elf64_Sym SymbolEntry(uint8_t binding, uint8_t type, Place place) {
  elf::Elf64_Sym entry = {.st_shndx = place.section, .st_value = place.offset};
  entry.setBindingAndType(binding, type);
  return entry;
}

class Merger {
 public:
  Merger() {
    // Without a file symbol, a linker records the path of the object in its output.
    symbols_.push_back({"<hlocc>", SymbolEntry(elf::STB_LOCAL, elf::STT_FILE, {elf::SHN_ABS})});
  }

  void AddObject(const InputObject& object) {
    header_ = object.header;
    std::vector<Place> places(object.sections.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const elf::Elf64_Shdr& section = object.sections[i];
      HLOCC_CHECK(section.sh_type != elf::SHT_GROUP && section.sh_type != elf::SHT_REL);
      if (!Contains(kTables, section.sh_type)) {
        places[i] = Append(object.String(object.header.e_shstrndx, section.sh_name), section,
                           object.Contents(section));
      }
    }
    const auto table =
        std::ranges::find(object.sections, elf::SHT_SYMTAB, &elf::Elf64_Shdr::sh_type);
    const auto entries = ReadArray<elf::Elf64_Sym>(object.Contents(*table));
    std::vector<uint32_t> symbols;
    for (const elf::Elf64_Sym& entry : entries) {
      symbols.push_back(MoveSymbol({object.String(table->sh_link, entry.st_name), entry}, places));
    }
    for (const elf::Elf64_Shdr& section : object.sections) {
      if (section.sh_type != elf::SHT_RELA) continue;
      const Place target = places[section.sh_info];
      for (elf::Elf64_Rela relocation : ReadArray<elf::Elf64_Rela>(object.Contents(section))) {
        const elf::Elf64_Sym& entry = entries[relocation.getSymbol()];
        if (entry.getType() == elf::STT_SECTION) {
          relocation.r_addend += places[entry.st_shndx].offset;
        }
        relocation.r_offset += target.offset;
        relocation.setSymbol(symbols[relocation.getSymbol()]);
        sections_[target.section].relocations.push_back(relocation);
      }
    }
  }

  void AddData(const DataBlock& block) {
    if (!globals_.contains(block.symbol)) return;  // Nothing reads it.
    const Place place = Append(".rodata.constants",
                               {.sh_type = elf::SHT_PROGBITS,
                                .sh_flags = elf::SHF_ALLOC,
                                .sh_size = block.bytes.size(),
                                .sh_addralign = kDataAlignment},
                               block.bytes);
    elf::Elf64_Sym entry = SymbolEntry(elf::STB_GLOBAL, elf::STT_OBJECT, place);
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
    std::vector<elf::Elf64_Sym> entries;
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
              .sh_entsize = sizeof(elf::Elf64_Sym)},
             BytesOf(entries));
    for (uint32_t i = 0; i < strings_index; ++i) {
      if (sections_[i].relocations.empty()) continue;
      AddTable(".rela" + sections_[i].name,
               {.sh_type = elf::SHT_RELA,
                .sh_flags = elf::SHF_INFO_LINK,
                .sh_link = symbols_index,
                .sh_info = i,
                .sh_entsize = sizeof(elf::Elf64_Rela)},
               BytesOf(sections_[i].relocations));
    }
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
                                         elf::SHT_RELA};
  // These describe a whole object. All inputs say the same, and the output says it once.
  static constexpr std::string_view kDescriptions[] = {".note.gnu.property", ".ARM.attributes"};

  Place Append(std::string_view name, const elf::Elf64_Shdr& header, std::string_view bytes) {
    const uint16_t index = std::ranges::find(sections_, name, &Section::name) - sections_.begin();
    if (index == sections_.size()) {
      sections_.push_back({.name = std::string(name), .header = header});
      sections_.back().header.sh_size = 0;
      sections_.back().symbol = symbols_.size();
      symbols_.push_back({"", SymbolEntry(elf::STB_LOCAL, elf::STT_SECTION, {index})});
    }
    Section& section = sections_[index];
    if (Contains(kDescriptions, name) && !section.pieces.empty()) {
      HLOCC_CHECK(section.pieces[0].second == bytes);
      return {index, 0};
    }
    const uint64_t alignment = std::max<uint64_t>(header.sh_addralign, 1);
    const uint64_t offset = RoundUp(section.header.sh_size, alignment);
    // Unwind records follow each other without a gap, whose zeros would end the table.
    HLOCC_CHECK(name != ".eh_frame" || offset == section.header.sh_size);
    section.pieces.emplace_back(offset, bytes);
    section.header.sh_size = offset + header.sh_size;
    section.header.sh_addralign = std::max(section.header.sh_addralign, alignment);
    return {index, offset};
  }

  void AddTable(std::string name, elf::Elf64_Shdr header, std::string_view bytes) {
    header.sh_size = bytes.size();
    header.sh_addralign = header.sh_entsize == 0 ? 1 : 8;
    sections_.push_back({std::move(name), header, {{0, bytes}}});
  }

  // Returns the symbol's index in the output.
  uint32_t MoveSymbol(Symbol symbol, const std::vector<Place>& places) {
    elf::Elf64_Sym& entry = symbol.entry;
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
      for (elf::Elf64_Rela& relocation : section.relocations) {
        relocation.setSymbol(moved_to[relocation.getSymbol()]);
      }
    }
    return local_count;
  }

  std::string WriteSections() {
    uint64_t end = sizeof(header_);
    std::vector<elf::Elf64_Shdr> headers(1);
    for (Section& section : std::span(sections_).subspan(1)) {
      elf::Elf64_Shdr& header = section.header;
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

  elf::Elf64_Ehdr header_ = {};
  std::vector<Section> sections_ = std::vector<Section>(1);  // Index 0 means none, in both.
  std::vector<Symbol> symbols_ = std::vector<Symbol>(1);
  absl::flat_hash_map<std::string_view, uint32_t> globals_;
};

}  // namespace

std::string MergeElfObjects(std::span<const std::string_view> objects,
                            std::span<const DataBlock> data) {
  Merger merger;
  for (std::string_view object : objects) merger.AddObject(InputObject(object));
  for (const DataBlock& block : data) merger.AddData(block);
  return merger.Write();
}

}  // namespace hlocc
