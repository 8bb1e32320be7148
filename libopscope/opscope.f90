! The Fortran interface to libopscope; see libopscope(3). A compiled module suits only one compiler,
! so compile this file with the program. Strings need no terminator, and lose their trailing blanks.
module opscope
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: opscope_set, opscope_error, opscope_num_counters, opscope_open, opscope_close, opscope_size
  public :: opscope_name, opscope_start, opscope_read, opscope_accumulate, opscope_reset, opscope_stop
  public :: opscope_rate, opscope_flops, opscope_ipc, opscope_region_begin, opscope_region_end
  public :: opscope_mark, opscope_pause, opscope_resume

  type :: opscope_set
    type(c_ptr), private :: handle = c_null_ptr
  end type

  abstract interface
    integer(c_int) function plain_call() bind(c)
      import
    end function
    integer(c_int) function text_call(text) bind(c)
      import
      character(kind=c_char), intent(in) :: text(*)
    end function
    integer(c_int) function rate_call(real_seconds, cpu_seconds, count, rate) bind(c)
      import
      real(c_double), intent(out) :: real_seconds, cpu_seconds, rate
      integer(c_int64_t), intent(out) :: count
    end function
  end interface

  procedure(plain_call), bind(c) :: opscope_num_counters, opscope_pause, opscope_resume
  procedure(rate_call), bind(c) :: opscope_flops, opscope_ipc
  procedure(text_call), bind(c, name='opscope_region_begin') :: c_region_begin
  procedure(text_call), bind(c, name='opscope_region_end') :: c_region_end
  procedure(text_call), bind(c, name='opscope_mark') :: c_mark

  ! These are spelled out, because gfortran 12 loses VALUE when it comes from an abstract interface.
  interface
    integer(c_int) function c_size(set) bind(c, name='opscope_size')
      import
      type(c_ptr), value :: set
    end function
    integer(c_int) function c_start(set) bind(c, name='opscope_start')
      import
      type(c_ptr), value :: set
    end function
    integer(c_int) function c_reset(set) bind(c, name='opscope_reset')
      import
      type(c_ptr), value :: set
    end function
    integer(c_int) function c_read(set, values) bind(c, name='opscope_read')
      import
      type(c_ptr), value :: set
      integer(c_int64_t), intent(inout), optional :: values(*)
    end function
    integer(c_int) function c_accumulate(set, values) bind(c, name='opscope_accumulate')
      import
      type(c_ptr), value :: set
      integer(c_int64_t), intent(inout) :: values(*)
    end function
    integer(c_int) function c_stop(set, values) bind(c, name='opscope_stop')
      import
      type(c_ptr), value :: set
      integer(c_int64_t), intent(inout) :: values(*)
    end function
    type(c_ptr) function c_error() bind(c, name='opscope_error')
      import
    end function
    type(c_ptr) function c_name(set, index) bind(c, name='opscope_name')
      import
      type(c_ptr), value :: set
      integer(c_int), value :: index
    end function
    integer(c_int) function c_open(events, set) bind(c, name='opscope_open')
      import
      character(kind=c_char), intent(in) :: events(*)
      type(c_ptr), intent(out) :: set
    end function
    subroutine c_close(set) bind(c, name='opscope_close')
      import
      type(c_ptr), value :: set
    end subroutine
    integer(c_int) function c_rate(event, real_seconds, cpu_seconds, count, rate) bind(c, name='opscope_rate')
      import
      character(kind=c_char), intent(in) :: event(*)
      real(c_double), intent(out) :: real_seconds, cpu_seconds, rate
      integer(c_int64_t), intent(out) :: count
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(len=:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)

    text = ''
    if (.not. c_associated(address)) return
    call c_f_pointer(address, letters, [c_strlen(address)])
    text = transfer(letters, repeat(' ', size(letters)))
  end function

  function opscope_error() result(text)
    character(len=:), allocatable :: text
    text = from_c(c_error())
  end function

  integer function opscope_open(events, set)
    character(len=*), intent(in) :: events
    type(opscope_set), intent(out) :: set
    opscope_open = c_open(trim(events) // c_null_char, set%handle)
  end function

  subroutine opscope_close(set)
    type(opscope_set), intent(inout) :: set
    call c_close(set%handle)
    set%handle = c_null_ptr
  end subroutine

  integer function opscope_size(set)
    type(opscope_set), intent(in) :: set
    opscope_size = c_size(set%handle)
  end function

  ! The index counts from 1.
  function opscope_name(set, index) result(text)
    type(opscope_set), intent(in) :: set
    integer, intent(in) :: index
    character(len=:), allocatable :: text
    text = from_c(c_name(set%handle, int(index - 1, c_int)))
  end function

  integer function opscope_start(set)
    type(opscope_set), intent(in) :: set
    opscope_start = c_start(set%handle)
  end function

  integer function opscope_reset(set)
    type(opscope_set), intent(in) :: set
    opscope_reset = c_reset(set%handle)
  end function

  integer function opscope_read(set, values)
    type(opscope_set), intent(in) :: set
    integer(c_int64_t), intent(inout) :: values(:)
    if (size(values) >= c_size(set%handle)) then
      opscope_read = c_read(set%handle, values)
    else
      opscope_read = c_read(set%handle) ! which refuses, and sets the message
    end if
  end function

  integer function opscope_accumulate(set, values)
    type(opscope_set), intent(in) :: set
    integer(c_int64_t), intent(inout) :: values(:)
    if (size(values) >= c_size(set%handle)) then
      opscope_accumulate = c_accumulate(set%handle, values)
    else
      opscope_accumulate = c_read(set%handle) ! which refuses, and sets the message
    end if
  end function

  integer function opscope_stop(set, values)
    type(opscope_set), intent(in) :: set
    integer(c_int64_t), intent(inout) :: values(:)
    if (size(values) >= c_size(set%handle)) then
      opscope_stop = c_stop(set%handle, values)
    else
      opscope_stop = c_read(set%handle) ! which refuses, and sets the message
    end if
  end function

  integer function opscope_rate(event, real_seconds, cpu_seconds, count, per_cpu_second)
    character(len=*), intent(in) :: event
    real(c_double), intent(out) :: real_seconds, cpu_seconds, per_cpu_second
    integer(c_int64_t), intent(out) :: count
    opscope_rate = c_rate(trim(event) // c_null_char, real_seconds, cpu_seconds, count, per_cpu_second)
  end function

  integer function opscope_region_begin(name)
    character(len=*), intent(in) :: name
    opscope_region_begin = c_region_begin(trim(name) // c_null_char)
  end function

  integer function opscope_region_end(name)
    character(len=*), intent(in) :: name
    opscope_region_end = c_region_end(trim(name) // c_null_char)
  end function

  integer function opscope_mark(text)
    character(len=*), intent(in) :: text
    opscope_mark = c_mark(trim(text) // c_null_char)
  end function
end module
