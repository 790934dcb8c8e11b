# libirisdex. setup.py runs this file too, so it is the one description of the library's build.
cmake_minimum_required(VERSION 3.21)

set(header ${CMAKE_CURRENT_SOURCE_DIR}/include/irisdex.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} version REGEX "define IRISDEX_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")

# Before project(), which on Windows would choose Debug.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo")
  option(BUILD_SHARED_LIBS "Build a shared library instead of a static one" ON)
endif()
project(irisdex VERSION ${version} DESCRIPTION "1:N iris identification" LANGUAGES C)

if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "irisdex needs GCC or Clang. On Windows, use clang, clang-cl or MinGW.")
endif()

option(IRISDEX_TESTS "Build the tests" OFF)
option(IRISDEX_WERROR "Treat warnings as errors" OFF)

# Fused multiply-adds would make scores differ between CPUs.
set(flags -ffp-contract=off -fno-math-errno $<$<NOT:$<CONFIG:Debug>>:-O3> -Wall -Wextra)
if(IRISDEX_WERROR)
  list(APPEND flags -Werror)
endif()
if(MSVC)
  list(TRANSFORM flags REPLACE "-[^>]*" "/clang:\\0")
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*/*.c)
add_library(irisdex ${sources})
add_library(irisdex::irisdex ALIAS irisdex)
target_compile_options(irisdex PRIVATE ${flags})
target_compile_definitions(irisdex PRIVATE IRISDEX_BUILDING)
target_include_directories(irisdex PRIVATE src PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(irisdex PROPERTIES
  C_STANDARD 11
  C_STANDARD_REQUIRED ON
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON
  # Rises only when programs must be built again. No VERSION: a wheel holds a copy for each link.
  SOVERSION 0)

if(NOT BUILD_SHARED_LIBS)
  target_compile_definitions(irisdex PUBLIC IRISDEX_STATIC)
endif()
if(NOT WIN32)
  set(system_libraries -pthread -lm)
  target_link_libraries(irisdex PRIVATE ${system_libraries})
elseif(BUILD_SHARED_LIBS AND MINGW)
  # The same name as from other compilers, and no need for the compiler's own DLLs.
  set_target_properties(irisdex PROPERTIES PREFIX "")
  target_link_options(irisdex PRIVATE $<$<C_COMPILER_ID:GNU>:-static>)
endif()

# Only these two files may use more than the baseline instruction set. The compiler is asked
# because CMAKE_SYSTEM_PROCESSOR names the host in many cross builds.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" IRISDEX_X86_64)
if(IRISDEX_X86_64)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # GCC spills vectors with aligned moves, but does not align Windows' stack for them.
    list(APPEND avx2 -Wa,-muse-unaligned-vector-move)
  endif()
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vpopcntdq -mavx512bitalg)
  set_property(SOURCE src/kernels/avx2.c PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE src/kernels/avx512.c PROPERTY COMPILE_OPTIONS ${avx512})
endif()

include(cmake/install.cmake)

if(IRISDEX_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
