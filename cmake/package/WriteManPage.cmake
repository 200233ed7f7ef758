# cmake -DHLOCC=PROGRAM -DVERSION=V -DOUTPUT=FILE -P WriteManPage.cmake
#
# The manual page is made of the program's own help, so that the two cannot disagree.
function(append_help heading)
  execute_process(COMMAND ${HLOCC} ${ARGN} OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
  set(last_help "${help}" PARENT_SCOPE)
  string(STRIP "${help}" help)
  string(REPLACE "\\" "\\e" help "${help}")
  string(REPLACE "-" "\\-" help "${help}")
  string(REGEX REPLACE "\n([.'])" "\n\\\\&\\1" help "${help}")
  file(APPEND ${OUTPUT} ".SH ${heading}\n.nf\n${help}\n.fi\n")
endfunction()

file(WRITE ${OUTPUT} ".TH HLOCC 1 \"\" \"hlocc ${VERSION}\" \"User Commands\"\n"
                     ".SH NAME\nhlocc \\- compile and run StableHLO and XLA's HLO\n")
append_help(DESCRIPTION --help)
string(REGEX MATCHALL "\n  [a-z]+  " commands "${last_help}")
foreach(command ${commands})
  string(STRIP ${command} command)
  string(TOUPPER ${command} heading)
  append_help("HLOCC ${heading}" ${command} --help-all)
endforeach()
file(APPEND ${OUTPUT} ".SH EXIT STATUS\n"
     "0 when done, 1 for bad or unsupported input, 2 for bad usage, 3 when results differ.\n"
     ".SH SEE ALSO\nThe manual, which is installed in share/doc/hlocc.\n")
