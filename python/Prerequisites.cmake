# Runs before a build that pip starts, so that one message names all that the machine lacks.
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/setup --check build ERROR_VARIABLE said)
if(said MATCHES "Missing: ([^\n]*)")
    message(FATAL_ERROR "lamella is built from source here, and needs more than this machine has. On Debian or "
        "Ubuntu:\n  sudo apt-get install ${CMAKE_MATCH_1}\nElsewhere, install their equivalents. A wheel needs none.")
elseif(said)
    message(WARNING "${said}")
endif()
