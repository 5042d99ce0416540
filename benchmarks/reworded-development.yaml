# IEEE VIS papers, by DOI, each reworded as a student's proposal by a language model. The search was
# developed on these. Twenty-five are among the 150 most cited, which have many close followers.
10.1109/tvcg.2011.183: >-
  When the same item appears in several charts on screen, people draw lines between the copies, but
  the lines cover up things that matter. I want to route the connecting lines around the important
  parts of the picture automatically, and test whether people then find related items faster.
10.1109/tvcg.2015.2467294: >-
  Museum visitors cannot set colours and opacities for a CT scan. I would show them a row of small
  preview pictures, each for one slice of the value range, which they can pinch and swipe on a touch
  table to look inside the object without knowing any parameters.
10.1109/tvcg.2010.160: >-
  Shading a 3D scan needs the slope of the data at any point. I plan to analyse the error of
  different ways of computing it in the frequency domain and to design better filters that cost no
  extra memory, also for non-cubic grids.
10.1109/tvcg.2007.70553: >-
  To get a watertight shape from a noisy laser scan with no orientations, I would treat the points
  as electric charges, and let a front shrink through the resulting field on an adaptive grid until
  it wraps them.
10.1109/infvis.2002.1173153: >-
  I want to draw big file system trees as piles of overlapping round tubes, so that one sees both
  how deep a folder is and how large it is, and to test that against the usual nested rectangles.
10.1109/tvcg.2013.164: >-
  If many online workers are paid to explain trends in charts, lots of answers repeat and it is not
  clear where they came from. I propose to have workers group duplicates, log which web pages they
  looked at, and give the analyst a screen for sorting the answers.
10.1109/tvcg.2022.3209408: >-
  Biologists label the cells in a new sequencing experiment by mapping it on to a labelled atlas,
  but batch effects mislead the algorithm. I want a tool in which they confirm or reject matched
  groups between the two sets, and the model is tuned on their feedback.
10.1109/tvcg.2010.136: >-
  For flipping through thousands of photos I want to tile the whole screen with irregular cells
  instead of a grid, with bigger cells near the photo in focus and ever smaller ones further away,
  moving smoothly as the focus changes.
10.1109/tvcg.2023.3326927: >-
  I want to teach symmetry groups of curved spaces with a program in which a student builds a room
  with mirror walls of any angles and sees the repeated reflections, with light bending as it would
  on a sphere or a saddle.
10.1109/visual.1990.146384: >-
  I would like to explore four-dimensional fractals in real time by running the iteration backwards
  to get a cloud of dots, which can be spun on a workstation with depth cues.
10.1109/vast.2012.6400530: >-
  Instead of counting words, I want to use a grammar analyser to pull out who did what to whom, when
  and where from an online encyclopedia's pages about the past, and let people browse those events
  on the web.
10.1109/visual.1994.346336: >-
  Given height measurements at random places that contain errors, I want to choose both the
  triangles and the corrected heights at their corners so that the mesh is as near as can be to the
  true landscape.
10.1109/tvcg.2023.3326577: >-
  A network trained to box cars and people misses kinds of things that it never saw. I propose an
  interface that helps a person find and label a handful of such new things, and a small add-on that
  teaches the network them without retraining it.
10.1109/tvcg.2006.176: >-
  Flying through a model of the universe, users get lost since distances span many orders of
  magnitude. I would give them a small hand-held replica of their surroundings that zooms by powers
  of ten, with landmarks, and use it for travel.
10.1109/tvcg.2007.70557: >-
  Whirls in a fluid often start at a wall. I want to follow the points on the wall where friction
  vanishes as they move, and release virtual dye continuously from those moving points, to show what
  gets thrown off into the stream.
10.1109/tvcg.2023.3327197: >-
  Given a chart and a paragraph about it, I want to produce a short clip with a synthetic voice in
  which the chart's parts light up and move just when they are mentioned, using a chatbot model to
  match phrases to marks.
10.1109/tvcg.2018.2865075: >-
  Changing the bins of a histogram means going through menus. I propose that people simply drag the
  bars themselves to join or divide them, and I will time that against the menus.
10.1109/vast.2007.4389025: >-
  I want a logical theory of the conversation between an analyst and the computer, in terms of
  shared goals, beliefs and intentions, and will illustrate it with an emergency response scenario.
10.1109/vast.2015.7347630: >-
  From bus and metro fare card taps, I want to infer where each rider lives and has their job. City
  planners would label a few riders by looking at their trips, and a classifier would learn from
  them and do the rest.
10.1109/tvcg.2015.2467451: >-
  Automatic diagrams with right-angled connectors look worse than those that people make. I will
  first watch people arrange such diagrams, turn their habits into an algorithm, and then ask others
  to compare the results.
10.1109/visual.2003.1250414: >-
  I want to colour a CT scan by how sharply its surfaces bend, computed from second derivatives, in
  order to get even silhouettes and to bring out ridges and valleys as an illustrator would.
10.1109/visual.2000.885682: >-
  Big tetrahedral meshes do not fit in memory. I propose to pack them without loss in such a way
  that the ray caster can draw cells while they are being unpacked, and throw each away as soon as
  it is done.
10.1109/tvcg.2011.206: >-
  Simulations with polynomial cells are usually resampled before one slices them, which adds errors.
  I want to evaluate the true solution for each pixel of a slice on the graphics card, so that
  colours and contour lines are exact.
10.1109/tvcg.2008.120: >-
  I want Photoshop-like brushes for 3D scans, so that one can paint, erase, paste and add labels
  inside the data itself at once on the graphics card, even finer than one voxel.
10.1109/tvcg.2009.203: >-
  I would like to make textbook-style pictures of heart and leg tissue from MRI that measures water
  motion, by growing a 3D texture from a 2D sample along the measured fibre directions.
10.1109/visual.1999.809869: >-
  When the triangle count of a model is reduced, its colours and normals should be kept too. I
  propose a cheaper and more accurate error measure for edge collapses that accounts for these, and
  that copes with seams.
10.1109/tvcg.2008.162: >-
  Big and small structures in a scan often have the same density, so cannot be given different
  colours. My idea is to compute for each voxel how large the thing that it belongs to is, and to
  map that to colour and opacity.
10.1109/tvcg.2020.3030442: >-
  Doctors want to see a diabetic patient's meals and blood sugar over many days at once. I would
  draw each day as a thread that runs through columns for the meals, grouped by level, using a
  layered graph layout to limit crossings, and test it against the existing tool.
10.1109/visual.1999.809876: >-
  To keep a steady number of pictures a second in a world with many detailed objects, I want to
  solve a small optimisation in each frame that shares a triangle budget among the objects, whose
  detail can vary continuously.
10.1109/visual.2001.964559: >-
  Weather forecasters work with flat maps. I want to put them inside their model's output in a CAVE,
  mixing 3D overviews with 2D slices, and ask them whether it helps.
10.1109/tvcg.2015.2468093: >-
  Physicists run a simulation many times with different settings, and each run evolves. I want to
  cluster the runs by the shapes that they go through and to mine common patterns of change, so that
  they can be compared at several levels of detail.
10.1109/visual.2000.885733: >-
  Movies of a simulated enzyme are full of jitter. I plan to keep only the main collective modes of
  the atoms' movement, and let chemists play with those modes in 3D.
10.1109/visual.2001.964492: >-
  For huge models I want one tree whose leaves are triangles and whose inner nodes are splats, so
  that far things are drawn quickly as dots and near things properly as faces.
10.1109/tvcg.2021.3114687: >-
  I want a general recipe for making an existing analysis tool remember what experts know, by
  attaching an ontology that classifies incoming data and a store of past cases, and I will try it
  on a computer security tool.
10.1109/tvcg.2007.70526: >-
  Astronomers simulate how the earliest suns formed and lit up the gas around them. I want to
  resample their points on a grid and make pictures of the growing bubbles, to help plan
  observations with a new telescope in orbit.
10.1109/visual.1999.809922: >-
  I plan to port a package for modelling underground rock layers to virtual reality rooms, so that
  petroleum engineers see their edits immediately, and to report the speed problems.
10.1109/tvcg.2011.229: >-
  Many authors have suggested numerical scores that pick out the most interesting plots of a table
  with lots of columns. For my thesis I will read that literature, work out the factors on which the
  methods differ, and fit them all into one pipeline model that shows where the gaps are.
10.1109/vast.2009.5333443: >-
  I would like to show how vocabulary differs between parts of a big document archive, such as
  rulings from different judicial districts. Each part gets a column of its most distinctive words,
  sized by importance, and lines join the same word across columns. Clicking a word leads to the
  documents.
10.1109/visual.1997.663916: >-
  I plan to tell protein-coding stretches of the genome from the rest using base frequencies. I will
  try rule learners and neural nets, and use plots of the inputs and of the classifiers' output to
  improve them.
10.1109/tvcg.2013.124: >-
  Existing lists of what people do with charts are either very fine-grained or very vague. I propose
  a domain-independent vocabulary that separates a user's purpose from the method and from the
  inputs and outputs, so that complicated activities can be written as chains of simple ones and
  tools can be compared.
10.1109/tvcg.2007.70570: >-
  I want to examine a million phone lookups for local businesses by place and time. Instead of
  writing a special application, I will glue together a database, some scripts and a free virtual
  globe, try overlays such as word clouds placed on the map, and reflect on how well that works.
10.1109/tvcg.2010.162: >-
  Is it better to overlay several curves in one plot or to give each its own small plot? I will run
  a lab experiment in which people compare values and slopes across many stock-like curves under
  both arrangements, and measure speed and errors.
10.1109/tvcg.2014.2346458: >-
  Simulation codes are short of memory, but packed numbers normally cannot be read or written at
  arbitrary positions. I propose to encode each little cube of real values in exactly the same
  number of bits, as graphics cards do for images, using a decorrelating transform and a stream that
  can be cut anywhere, with a small cache in front.
10.1109/vast.2011.6102456: >-
  Emergency managers could learn what is happening on the ground from microblog posts. I will build
  a web tool that works out the locations that posts mention, indexes them by where, when and what,
  and offers a map and timeline, designed with scenarios from practitioners.
10.1109/tvcg.2011.255: >-
  Charts in news articles are never neutral. Drawing on semiotics and political communication, I
  want to catalogue the editorial choices, such as what is omitted or annotated, by which a designer
  nudges readers to one reading of a data story.
10.1109/vast.2008.4677356: >-
  GPS traces of thousands of vehicles are too many to draw. I want to define ways of summarising
  them over areas and hours, both as traffic at places and as whole trips, and find suitable
  displays of the summaries for city transport planners.
10.1109/tvcg.2013.196: >-
  Charts that show film characters as lines that come together and part take very long to compute. I
  propose a two-stage solver that first orders and aligns the lines and then fine-tunes their
  positions, fast enough for live editing and able to respect nested locations.
10.1109/visual.1991.175773: >-
  I plan to write a program that finds the points where a 3D flow is at rest, classifies them by the
  eigenvalues of the local Jacobian, and traces the curves between them, giving one simple skeleton
  picture of the flow.
10.1109/tvcg.2012.276: >-
  Gaze recordings are really just trajectories. I will take the techniques that geographers use for
  the tracks of animals and vehicles, try each on gaze data, and write a guide to which suits which
  research question.
10.1109/tvcg.2012.219: >-
  We know little about how people who work with data in companies actually spend their days. I plan
  to talk to a few dozen of them in different industries, describe their workflow and frustrations,
  and draw lessons for tool builders.
10.1109/tvcg.2008.175: >-
  It is hard to search online by date, place and subject all at once. I propose small linked widgets
  in the browser, a histogram, a map and a word cloud, that both summarise the results and act as
  filters, and will try them on news feeds.
10.1109/tvcg.2006.147: >-
  In software, modules are nested and also call one another, and drawing all the calls makes a
  hairball. My idea is to draw each call as a smooth curve that follows the route through the
  containment tree, so that related links merge like cables and high-level dependencies stand out.
10.1109/tvcg.2013.200: >-
  Overviews of thousands of patient histories become unreadable because every history is a bit
  different. I want to give researchers operations to merge, filter and replace the entries until
  the main patterns show, and a measure of how cluttered the display is.
10.1109/tvcg.2007.70551: >-
  Measuring how fast neighbouring particles separate reveals transport barriers in a flow, but needs
  a vast number of particle traces. I propose to trace them adaptively, only where more accuracy is
  needed, and in 3D to restrict the computation to a well-placed slice.
10.1109/tvcg.2015.2467091: >-
  I want to compile a high-level description of a chart and its interactions into a network of
  operators through which data changes and mouse events both propagate incrementally. The network
  should reshape itself while running, and be faster than today's web charting libraries.
10.1109/tvcg.2017.2744878: >-
  The computation diagrams of neural networks have thousands of operations. I propose a viewer for a
  popular framework that groups operations by their names in the code, pulls bookkeeping nodes to
  the side, lets groups be opened in place, and marks repeated modules.
10.1109/tvcg.2013.143: >-
  Forecasters overlay the same isoline from dozens of model runs, which looks like spaghetti. I want
  to order the curves by how central each is, and then draw the median curve, a band for the middle
  half, and the outliers, like a box-and-whisker chart.
10.1109/tvcg.2016.2598831: >-
  Engineers tune image classifiers by trial and error. I want to draw the trained network as layers
  of clustered units, with pictures of what each cluster responds to and merged links between them,
  so that they can see why training failed and what to change.
10.1109/visual.2002.1183771: >-
  Laser scans have far too many samples. I will implement and compare several ways of thinning them
  without first building a mesh, such as clustering, repeated merging and mutual repulsion, keeping
  more samples where the shape bends, and devise a way to measure the error.
10.1109/tvcg.2018.2865027: >-
  Doctors do not trust sequence models that predict heart failure from patient histories. With
  clinicians I will build a tool around an attention-based model that shows how much each visit and
  code contributed, and lets them edit the history and correct the model.
10.1109/vast.2010.5652922: >-
  During a televised political speech, viewers post a flood of comments. I want to build a tool for
  reporters that lines these up with the video, and filters them by relevance, novelty and sentiment
  so that they can find story angles, and to try it with real reporters.
10.1109/mcg.2016.66: >-
  Small icons that encode data are easily mistaken for one another. Borrowing from error-correcting
  codes, I want to measure how many visual features separate any two icons in a set and design sets
  with a safe minimum, and apply this to showing activity on shared folders.
10.1109/vast50239.2020.00015: >-
  Several hospitals would like to see their records in one 2D scatter map without revealing them to
  each other. I propose a cryptographic protocol that computes the neighbour embedding across sites,
  and a prototype that can show only densities.
10.1109/tvcg.2006.144: >-
  Anatomy books show tissue peeled back and pulled aside. I want users to do this to a CT scan in
  real time, with cuts that follow the skin or an organ and not just the axes, and with correct
  lighting on the deformed parts.
10.1109/tvcg.2013.123: >-
  Making a fly-through movie of a translucent 3D data set by interpolating key views gives poor
  views in between. I propose to plan the viewpoint's route automatically by balancing several
  goals, such as visibility and smoothness, with weights that the author can adjust.
10.1109/tvcg.2022.3209409: >-
  Some online articles with charts speak to the reader directly and ask for their age or their
  guess, then work the answer into the piece. I will collect such articles, code the recurring
  patterns, and test whether this makes readers feel more involved.
10.1109/tvcg.2007.70597: >-
  I want to estimate how likely two brain regions are to be joined by nerve bundles by drawing a
  great many random paths from a Bayesian model of the scan. As the paths are independent I will run
  them on a graphics card, so that the result builds up while the user watches.
10.1109/tvcg.2010.223: >-
  When planning against a flood, one wants to try many what-ifs. I propose an interface that shows
  each run as a track on a timeline, where any intervention forks a new track, so that users can
  steer and compare possible futures in one place.
10.1109/tvcg.2018.2864499: >-
  I want a debugging tool for classifiers that needs no access to their insides. It would plot the
  confidence of pairs of models against each other to find the cases where they disagree, then show
  which features mark those cases.
10.1109/tvcg.2012.237: >-
  People who check two printouts against each other lay them side by side, hold them up to the
  light, or flip one back and forth. I want to bring those gestures to the screen as a general way
  of contrasting any two pieces of a chart.
10.1109/visual.1993.398867: >-
  How should one plot a collection of attitudes of a rigid body? Euler angles distort distances
  badly. I will examine plotting each as a point along its turning axis, at a radius that is some
  function of the angle, and compare candidate functions.
10.1109/tvcg.2018.2864911: >-
  Magnifying part of a big network diagram bends its paths and clusters out of shape. I propose to
  compute the zoomed drawing by an optimisation that keeps the directions of the links, and to
  derive magnifiers for several foci, groups and routes.
10.1109/tvcg.2023.3326919: >-
  Do viewers take a chart as a picture or as facts? I will have online participants rate several
  hundred charts on that scale, relate the ratings to design features such as annotations and icons,
  and see how this affects what they remember.
10.1109/tvcg.2021.3114818: >-
  Citizens who want to challenge a council's decision on housing or schooling cannot tell which
  appeal routes exist. With legal experts I will gather the routes from laws and guidance and design
  a tool that lays them out clearly.
10.1109/visual.1996.568120: >-
  To see whether a tangled loop is really just a circle, I would give it an electric charge so that
  it repels itself and let it relax, using random perturbations with slow cooling so that it does
  not get stuck.
10.1109/tvcg.2013.205: >-
  Does walking along a wall-sized screen help analysts arrange documents, compared with panning and
  zooming the same area on a desktop monitor? I will give both groups an intelligence puzzle and
  compare how they use the space.
10.1109/tvcg.2021.3085327: >-
  Non-designers find it hard to choose hues for a data poster. I want to train a generative network
  on professional examples so that it suggests schemes that suit the arrangement of the elements and
  respect the user's wishes.
10.1109/visual.1999.809894: >-
  Following nerve fibres along the main eigenvector goes wrong where fibres cross and the direction
  is ambiguous. I propose to give the traced curve some momentum from its previous direction,
  weighted by how isotropic the voxel is.
10.1109/tvcg.2019.2934800: >-
  Precomputed cubes make histograms of huge tables fast but fix the bins in advance. I want an index
  that adapts to where the data are dense and stores cumulative sums, so that any bins can be
  answered approximately at once.
10.1109/tvcg.2022.3209428: >-
  An author would give only a few key findings for a slide show about a data set, and the computer
  would fill in the intermediate findings so that the narrative flows, like in-betweening in
  animation.
10.1109/tvcg.2014.2346277: >-
  I want to assign hues to the categories of a nested classification so that siblings look related
  and depth shows in lightness, using a perceptual space, and to survey statisticians on whether it
  helps.
10.1109/tvcg.2022.3209427: >-
  Which drawing of a large directed graph best conveys its overall character, dots and lines, a grid
  of cells, or two columns of nodes? I will run an online experiment on judging density, groups and
  type.
