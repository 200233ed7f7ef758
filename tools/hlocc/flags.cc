#include "tools/hlocc/flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "lib/support/characters.h"
#include "lib/support/log.h"
#include "tools/hlocc/exit.h"

namespace hlocc {
namespace {

std::string HelpLine(std::string_view names, std::string_view placeholder, std::string_view help) {
  std::string spelling(names);
  if (const size_t comma = spelling.find(','); comma != std::string::npos)
    spelling.insert(comma + 1, " ");
  return Format("  {:25} {}\n", Format("{} {}", spelling, placeholder), help);
}

std::vector<std::string> NamesOf(const Flag& flag) {
  return absl::StrSplit(flag.names + ',' + flag.xla_name, ',', absl::SkipEmpty());
}

// A word processor turns `--` into a dash.
bool LooksLikeFlag(const std::string& word) {
  return word.size() > 1 &&
         (word.starts_with('-') ||
          (FirstCharacter(word).plain.starts_with('-') && access(word.c_str(), F_OK) != 0));
}

}  // namespace

Flag& Flag::Advanced() {
  is_advanced = true;
  return *this;
}

Flag& Flag::Alias(std::string name) {
  xla_name = std::move(name);
  return *this;
}

Flag::Setter Store(std::string& value) {
  return [&value](const std::string& text) {
    value = text;
    return absl::OkStatus();
  };
}

Flag::Setter Store(std::optional<std::string>& value) {
  return [&value](const std::string& text) { return Store(value.emplace())(text); };
}

Flag::Setter Store(std::vector<std::string>& values) {
  return [&values](const std::string& text) { return Store(values.emplace_back())(text); };
}

Flag::Setter StoreCommaSeparated(std::vector<std::string>& values) {
  return [&values](const std::string& text) {
    for (absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
      values.emplace_back(word);
    }
    return absl::OkStatus();
  };
}

Flag::Setter Store(bool& value, bool when_given) {
  return [&value, when_given](const std::string& text) {
    if (!absl::SimpleAtob(text, &value)) return Error("no value, or true or false");
    value = value == when_given;
    return absl::OkStatus();
  };
}

Flag::Setter Store(int64_t& value, int64_t least, int64_t most) {
  return [&value, least, most](const std::string& text) {
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return absl::OkStatus();
    return Error("a whole number from {} to {}", least, most);
  };
}

Flag::Setter Store(std::optional<double>& value) {
  return [&value](const std::string& text) {
    double& number = value.emplace();
    if (absl::SimpleAtod(text, &number) && number >= 0 && std::isfinite(number))
      return absl::OkStatus();
    return Error("a number from 0 up");
  };
}

Flag& FlagSet::Add(std::string names, std::string placeholder, std::string help, Flag::Setter set) {
  flags_.push_back({std::move(names), std::move(placeholder), std::move(help), std::move(set)});
  return flags_.back();
}

Flag& FlagSet::AddSwitch(std::string names, std::string help, Flag::Setter set) {
  return Add(std::move(names), "", std::move(help), std::move(set));
}

std::string FlagSet::Help(bool everything) const {
  std::string common, advanced, aliases;
  for (const Flag& flag : flags_) {
    (flag.is_advanced ? advanced : common) += HelpLine(flag.names, flag.placeholder, flag.help);
    if (!flag.xla_name.empty()) aliases += HelpLine(flag.xla_name, "", flag.names);
  }
  const std::string rest =
      everything ? Format("\nMore flags:\n{}\nXLA's spellings:\n{}", advanced, aliases)
                 : HelpLine("--help-all", "", "Show the flags for passes, dumps and more");
  return Format("Usage: hlocc {} {} [FLAGS]\n{}\n\n{}{}\nExamples:\n{}", command_.name,
                command_.operands, command_.summary, common, advanced.empty() ? "" : rest,
                command_.examples);
}

void FlagSet::ExitWithError(std::string_view message) const {
  ExitWithUsageError(Format("{}\nSee 'hlocc {} --help'.", message, command_.name));
}

void FlagSet::ExitWithUnknownFlag(const std::string& argument) const {
  std::vector<std::string> names;
  for (const Flag& flag : flags_) std::ranges::copy(NamesOf(flag), std::back_inserter(names));
  const std::string name = argument.substr(0, argument.find('='));
  std::string hint = LookAlikeHint(name);
  if (hint.empty())
    hint = DidYouMean(name, std::vector<std::string_view>(names.begin(), names.end()));
  ExitWithError(Format("unknown flag '{}'{}", name, hint));
}

std::vector<std::string> FlagSet::Parse(Arguments arguments) const {
  CLI::App app;
  app.set_help_flag("-h,--help");
  app.set_help_all_flag("--help-all");
  app.allow_extras();
  std::vector<CLI::Option*> options;
  for (const Flag& flag : flags_) {
    const std::string names = Format("{}", fmt::join(NamesOf(flag), ","));
    options.push_back(flag.placeholder.empty() ? app.add_flag(names) : app.add_option(names));
    options.back()->take_all();
  }

  // CLI11 takes them last first, and would read `--flag=` as wanting the next argument.
  std::vector<std::string> reversed;
  const auto end_of_flags = std::ranges::find(arguments, "--");
  for (auto next = end_of_flags; next != arguments.begin();) {
    const std::string& argument = *--next;
    const bool is_empty = argument.starts_with("--") && argument.find('=') == argument.size() - 1;
    if (is_empty) reversed.emplace_back();
    reversed.push_back(argument.substr(0, argument.size() - (is_empty ? 1 : 0)));
  }
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    PrintTo(stdout, Help(/*everything=*/false));
    Exit(kDone);
  } catch (const CLI::CallForAllHelp&) {
    PrintTo(stdout, Help(/*everything=*/true));
    Exit(kDone);
  } catch (const CLI::ArgumentMismatch&) {
    ExitWithError(Format("{} needs a value", end_of_flags[-1]));
  } catch (const CLI::ParseError& error) {
    ExitWithError(error.what());
  }

  std::vector<std::string> operands = app.remaining();
  for (const std::string& operand : operands) {
    if (LooksLikeFlag(operand)) ExitWithUnknownFlag(operand);
  }
  for (size_t i = 0; i < flags_.size(); ++i) {
    for (const std::string& value : options[i]->results()) {
      if (const absl::Status status = flags_[i].set(value); !status.ok()) {
        ExitWithError(Format("{} takes {}, not '{}'{}", options[i]->get_name(), MessageOf(status),
                             value, LookAlikeHint(value)));
      }
    }
  }
  if (end_of_flags != arguments.end())
    operands.insert(operands.end(), end_of_flags + 1, arguments.end());
  return operands;
}

}  // namespace hlocc
