# CMake includes this after each project(). Once all targets are known, it gives them debug
# information, adds the ABI to `ctexp-adapter`, and lists the libraries in ctexp-libraries.txt.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "ctexp needs CMake 3.21 or later: pip install cmake")
endif()
enable_language(C)
cmake_policy(PUSH)
cmake_policy(VERSION 3.21)

function(ctexp_targets_below folder result)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(each IN LISTS folders)
    ctexp_targets_below("${each}" below)
    list(APPEND targets ${below})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

function(ctexp_adjust target)
  # Without interposition, position-independent code is inlined as it would be in a program.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:SHELL:${CTEXP_FLAGS} -fno-semantic-interposition>"
    "$<$<COMPILE_LANGUAGE:ASM>:-gdwarf-4>")
  target_include_directories(${target} PRIVATE "${CTEXP_INCLUDE}")
  set(launcher sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/link.sh")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
    C_LINKER_LAUNCHER "${launcher}" CXX_LINKER_LAUNCHER "${launcher}")
  target_link_options(${target} PRIVATE "SHELL:${CTEXP_FLAGS}"
    "LINKER:-z,now,-Bsymbolic"
    "LINKER:--dependency-file=${CMAKE_BINARY_DIR}/${target}.link")
endfunction()

function(ctexp_finish)
  ctexp_targets_below("${CMAKE_SOURCE_DIR}" targets)
  set(rows "")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(STATIC|SHARED|MODULE|OBJECT)_LIBRARY$")
      ctexp_adjust(${target})
    endif()
    if(type MATCHES "^(STATIC|SHARED|MODULE)_LIBRARY$")
      get_target_property(folder ${target} SOURCE_DIR)
      get_directory_property(version DIRECTORY "${folder}" DEFINITION PROJECT_VERSION)
      string(APPEND rows "${target}\t${type}\t${version}\t$<TARGET_FILE:${target}>\n")
    endif()
    # Objects for link-time optimisation need a link that knows of it.
    foreach(property INTERPROCEDURAL_OPTIMIZATION INTERPROCEDURAL_OPTIMIZATION_RELEASE)
      get_target_property(optimised ${target} ${property})
      if(optimised AND TARGET ctexp-adapter)
        target_link_options(ctexp-adapter PRIVATE -flto)
      endif()
    endforeach()
  endforeach()
  if(TARGET ctexp-adapter)
    target_sources(ctexp-adapter PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/glue.c")
    target_link_options(ctexp-adapter PRIVATE "LINKER:-z,defs,-z,noexecstack")
  endif()
  file(GENERATE OUTPUT "${CMAKE_BINARY_DIR}/ctexp-libraries.txt" CONTENT "${rows}")
endfunction()

cmake_policy(POP)
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL ctexp_finish)
