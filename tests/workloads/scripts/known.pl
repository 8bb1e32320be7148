# See known.py.
use strict;
use List::Util 'first';
use Time::HiRes 'time';

sub leaf {
    my $total = 0;
    $total += $_ * $_ for 1 .. 30000; # in leaf
    return $total;
}

sub Shop::order {
    return main::leaf(); # in order
}

sub compare { leaf() * 0 }
sub deep { $_[0] ? deep($_[0] - 1) : leaf() }
sub guarded { eval { leaf() } }

sub chains {
    Shop->order;
    my @pair = sort compare 1, 2;
    first { leaf() } 1;
    guarded();
    deep(100);
}

sub call0 { $_[0]->() }
sub call1 { $_[0]->() }
sub call2 { $_[0]->() }

sub churn {
    for my $number (1000 .. 1299) {
        my $line = $number % 50 + 1;
        eval "#line $line made$number.pl\nsub made$number { my \$total; \$total++ for 1 .. 9000 }";
        main->can('call' . $number % 3)->(main->can("made$number"));
        delete $main::{"made$number"};
    }
}

$| = 1;
print "ready\n";
my $end = time + $ARGV[1];
main->can($ARGV[0])->() while time < $end;
