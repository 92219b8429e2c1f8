# Builds jaxrl._native. scikit-build-core runs this; see docs/building.md.
cmake_minimum_required(VERSION 3.22...4.1)
project(jaxrl LANGUAGES NONE)

option(JAXRL_STRICT "Fail on a warning, or if there is no compiler" OFF)
option(JAXRL_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Without the tools, the package is installed without the extension, and is only slower.
macro(do_without reason)
  if(JAXRL_STRICT)
    message(FATAL_ERROR "${reason}")
  endif()
  message(WARNING "${reason}, so jaxrl is installed without its C++ part")
  return()
endmacro()

include(CheckLanguage)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)  # One may have been installed since the last look.
  check_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER)
  do_without("There is no working C++ compiler")
endif()
enable_language(CXX)

include(CheckCXXSourceCompiles)
if(NOT JAXRL_COMPILER_SUITS)
  unset(JAXRL_COMPILER_SUITS CACHE)
endif()
check_cxx_source_compiles([[
  #include <bit>
  #include <span>
  using Floats = float __attribute__((vector_size(16)));
  int main() { return std::bit_cast<int>(Floats{}[0]); }
]] JAXRL_COMPILER_SUITS)
if(MSVC OR NOT JAXRL_COMPILER_SUITS)
  do_without("The compiler is not a GCC or Clang with C++20")
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  do_without("Python's headers are not installed")
endif()

function(find_python_package name variable)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()
find_python_package(jaxlib jaxlib_folder)
find_python_package(nanobind nanobind_folder)
find_package(nanobind CONFIG REQUIRED PATHS "${nanobind_folder}/cmake" NO_DEFAULT_PATH)
find_package(Threads REQUIRED)

add_library(settings INTERFACE)
target_include_directories(settings INTERFACE native)
target_link_libraries(settings INTERFACE Threads::Threads)
# A product and a sum are never fused unasked, since results would then depend on the machine.
target_compile_options(settings INTERFACE -ffp-contract=off -Wall -Wextra)
# Wide vectors are passed only within a file, so it does not matter how.
target_compile_options(settings INTERFACE -Wno-psabi)
if(JAXRL_STRICT)
  target_compile_options(settings INTERFACE -Werror)
endif()
if(JAXRL_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(settings INTERFACE -O1 -g1 -fno-omit-frame-pointer ${sanitizers})
  target_link_options(settings INTERFACE ${sanitizers})
else()
  target_compile_options(settings INTERFACE -O3)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "_simd\\.cpp$")

set(bindings ${sources})
list(FILTER bindings INCLUDE REGEX "/native/python/[^/]*$")
list(REMOVE_ITEM sources ${bindings})

# Only the bindings see Python and XLA, so a compiler cache can share the rest among Pythons.
add_library(portable OBJECT ${sources})
target_compile_definitions(portable PUBLIC JAXRL_ISA=portable)
target_compile_options(portable PRIVATE -fno-stack-protector -ffunction-sections -fdata-sections)
target_link_libraries(portable PUBLIC settings)

nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN jaxrl ${bindings})
target_include_directories(_native SYSTEM PRIVATE "${jaxlib_folder}/include")
target_link_libraries(_native PRIVATE portable)
if(JAXRL_SANITIZE)  # The bindings are slow to optimise, and little time is spent in them.
  set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -O0)
endif()

# The linker keeps the first copy that it meets of an inline function. So the wider instruction
# sets come last, in order, and no shared function holds an instruction that its caller lacks.
if(simd_sources AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mlzcnt -mpopcnt)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  foreach(isa avx2 avx512)
    add_library(${isa} STATIC ${simd_sources})
    target_compile_definitions(${isa} PRIVATE JAXRL_ISA=${isa})
    target_compile_options(${isa} PRIVATE ${${isa}_flags})
    target_link_libraries(${isa} PRIVATE settings)
    target_link_libraries(_native PRIVATE ${isa})
  endforeach()
endif()

install(TARGETS _native LIBRARY DESTINATION jaxrl)
