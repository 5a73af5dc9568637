cmake_minimum_required(VERSION 3.21)
project(ctexp-starter C)

# Put your library in place of this one, and call it in adapter.c. Its own Release flags apply:
#   add_subdirectory(.. my-library EXCLUDE_FROM_ALL)
add_library(montgomery STATIC montgomery.c)

# ctexp adds its headers and the ABI to the target of this name, so keep the name.
add_library(ctexp-adapter MODULE adapter.c)
target_link_libraries(ctexp-adapter PRIVATE montgomery)
