# build/liblamella.so, from the static library's objects. Its target is lamella_shared.

function(lamella_add_shared_library target)
    set(symbols ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/lamella.map)
    add_library(${target} SHARED ${ARGN} $<TARGET_OBJECTS:lamella>)
    target_link_libraries(${target} PRIVATE lamella) # for what that links with
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_options(${target} PRIVATE LINKER:--version-script=${symbols})
    if(NOT LAMELLA_SANITIZE) # clang leaves the sanitizers' libraries to the program
        target_link_options(${target} PRIVATE LINKER:--no-undefined)
    endif()
    set_target_properties(${target} PROPERTIES OUTPUT_NAME lamella LINKER_LANGUAGE C LINK_DEPENDS ${symbols})
endfunction()

lamella_add_shared_library(lamella_shared)
set_target_properties(lamella_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
