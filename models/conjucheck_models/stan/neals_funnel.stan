// A log variance and the entries that share it, centred.
data {
  int<lower=1> entries;
  real<lower=0> scale;
}
parameters {
  real v;
  vector[entries] x;
}
model {
  target += normal_lpdf(v | 0, scale);
  target += normal_lpdf(x | 0, exp(v / 2));
}
