! Calls each function of the Fortran module, some of them twice.
program library
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use opscope
  implicit none
  type(opscope_set) :: set
  integer(int64) :: first(2), second(2), short(1), count
  real(real64) :: real_seconds, cpu_seconds, rate
  integer :: i

  call must(opscope_open('nonsense', set) < 0)
  call must(index(opscope_error(), 'nonsense') > 0)
  call must(opscope_open('task-clock,page-faults  ', set) == 0)
  call must(opscope_size(set) == 2)
  call must(opscope_name(set, 2) == 'page-faults')
  call must(opscope_start(set) == 0)
  call must(opscope_read(set, short) < 0)
  call must(index(opscope_error(), 'no room') > 0)
  call must(opscope_stop(set, first) == 0)
  call must(opscope_read(set, second) == 0)
  call must(first(1) > 0 .and. all(first == second))
  call must(opscope_accumulate(set, second) == 0)
  call must(all(second == 2 * first))
  call must(opscope_reset(set) == 0)
  call must(opscope_read(set, second) == 0)
  call must(all(second == 0))
  call opscope_close(set)

  do i = 1, 2
    call must(opscope_rate('task-clock', real_seconds, cpu_seconds, count, rate) == 0)
    call must((count > 0) .eqv. (i == 2))
    call must(opscope_region_begin('a') == 0)
    call must(opscope_region_end('a') == 0)
    call must(opscope_mark('a') == 0)
    call must(opscope_pause() == 0)
    call must(opscope_resume() == 0)
  end do
  if (opscope_num_counters() == 0) then
    call must(opscope_ipc(real_seconds, cpu_seconds, count, rate) < 0)
    call must(index(opscope_error(), 'instructions') > 0)
    call must(opscope_flops(real_seconds, cpu_seconds, count, rate) < 0)
    call must(index(opscope_error(), 'PAPI_FP_OPS') > 0)
  end if
  print '(a)', 'done'

contains

  subroutine must(holds)
    logical, intent(in) :: holds
    if (.not. holds) error stop
  end subroutine
end program
