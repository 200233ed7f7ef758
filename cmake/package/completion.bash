# Completion for hlocc in Bash, and in Zsh after `bashcompinit`. Commands and options come from the
# program's own help.
_hlocc() {
  local program=$1 word=$2 previous=$3 commands command="" choices=""
  commands=$("$program" --help | sed -nE 's/^  ([a-z]+)  .*/\1/p')
  if ((COMP_CWORD > 1)) && grep -qxF -e "${COMP_WORDS[1]}" <<<"$commands"; then
    command=${COMP_WORDS[1]}
  fi
  # Bash splits `--emit=obj` into three words.
  [[ $word == = ]] && word=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

  case $previous in
    --target | --reference) choices="cpu gpu gpu-sim interpreter" ;;
    --emit) choices="obj static shared asm llvm ptx cubin fatbin" ;;
    --gpu-arch) choices="sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_100 sm_103 sm_110 sm_120" ;;
    --fp) choices="strict default fast" ;;
    *)
      if [[ $word == -* ]]; then
        choices=$("$program" "${command:-run}" --help-all | grep -oE -e '--[a-z][a-z-]+' | sort -u)
      elif ((COMP_CWORD == 1)); then
        choices=$commands
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _hlocc hlocc
