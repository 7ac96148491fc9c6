// A logistic regression. The intercept is a column of X.
data {
  int<lower=0> N, D;
  matrix[N, D] X;
  array[N] int<lower=0, upper=1> y;
  real<lower=0> scale;
}
parameters {
  vector[D] w;
}
model {
  target += normal_lpdf(w | 0, scale);
  target += bernoulli_logit_lpmf(y | X * w);
}
